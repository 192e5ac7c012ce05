# One image serves the driver, the scheduler and the workers. From the top of the checkout:
#   docker build -f deploy/Dockerfile -t dfs .
FROM python:3.12-slim

# LightGBM needs the OpenMP runtime.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=s3,gcs,azure
WORKDIR /app
COPY pyproject.toml README.md LICENSE ./source/
COPY dfs ./source/dfs
RUN pip install --no-cache-dir "./source[${EXTRAS}]" && rm -rf source
COPY jobs ./jobs

# A writable home lets numba keep its compiled kernels.
RUN useradd --create-home --uid 1000 dfs
USER 1000
CMD ["dfs", "--help"]
