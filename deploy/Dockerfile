# The image of every pod in rayjob.yaml. From the repository's root:
#   docker build --platform linux/amd64 --file deploy/Dockerfile --tag YOUR_IMAGE .
# CUDA comes in the wheels, and the driver from the node.
FROM python:3.14-slim

# rasterio's wheel needs libexpat, and KubeRay's probes may call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 wget \
    && rm -rf /var/lib/apt/lists/*
COPY deploy/requirements.txt /app/deploy/
RUN pip install --no-cache-dir --no-deps --requirement /app/deploy/requirements.txt

COPY pyproject.toml README.md /app/
COPY rsic_batch /app/rsic_batch
COPY jobs /app/jobs
RUN pip install --no-cache-dir --no-deps /app && useradd --create-home --uid 1000 ray

# GKE mounts the driver here, and leaves it to the image to look.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV RAY_USAGE_STATS_ENABLED=0
USER 1000
WORKDIR /home/ray
