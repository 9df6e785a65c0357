# Two serving images, neither with TensorFlow: `--target cpu`, the default, and `--target gpu`.
FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/skylocator/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1 \
    NUMBA_CACHE_DIR=/var/cache/skylocator/numba \
    SKYLOCATOR_HOST=0.0.0.0
WORKDIR /opt/source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY service service
COPY training training
COPY models models
COPY examples examples
RUN python -m venv /opt/skylocator && /opt/skylocator/bin/pip install -c constraints.txt .
# Compile the kernels now. On a processor of another kind, the service compiles them again as it starts.
RUN skylocator warm-up && chown -R 10001:10001 /var/cache/skylocator
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
CMD ["skylocator", "serve"]

FROM base AS gpu
# The two ONNX Runtime packages overwrite each other. The extras bring CUDA and cuDNN; the host gives the driver.
RUN pip uninstall -y onnxruntime && pip install -c constraints.txt "onnxruntime-gpu[cuda,cudnn]"
USER 10001:10001

FROM base AS cpu
USER 10001:10001
