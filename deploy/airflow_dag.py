"""Nightly selection as an Airflow 3 DAG. The Airflow worker needs `dfs` on its PATH."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

# A run started by hand may have no logical date.
YESTERDAY = "{{ macros.ds_add((dag_run.logical_date or dag_run.run_after).strftime('%Y-%m-%d'), -1) }}"

with DAG(
    dag_id="dfs_nightly",
    schedule="0 3 * * *",
    start_date=datetime(2027, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    params={
        "job": "/app/jobs/nightly.toml",
        "cluster": "tcp://scheduler:8786",
        "lake": "s3://example/lake",
        "runs": "s3://example/runs",
    },
) as dag:
    BashOperator(
        task_id="select",
        bash_command=(
            'dfs run "$JOB" --cluster="$CLUSTER" --set="date=$DATE" --set="lake=$LAKE" --set="runs=$RUNS"'
        ),
        # Passed through the environment, parameters cannot be read as shell code.
        env={
            "DATE": YESTERDAY,
            "JOB": "{{ params.job }}",
            "CLUSTER": "{{ params.cluster }}",
            "LAKE": "{{ params.lake }}",
            "RUNS": "{{ params.runs }}",
        },
        append_env=True,
        # A retry resumes from the checkpoints. Any exit code but 0 holds back the tasks downstream.
        retries=2,
        retry_delay=timedelta(minutes=5),
    )
