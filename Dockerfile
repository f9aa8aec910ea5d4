FROM python:3.13-slim AS build
# EXTRAS=pretrained adds the pretrained model. TORCH_INDEX, the index of CPU-only builds that
# PyTorch's instructions name, then spares the image several gigabytes of CUDA.
ARG EXTRAS=""
ARG TORCH_INDEX=""
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY model model
COPY worker worker
COPY service service
RUN python -m venv --without-pip /opt/quorumcast \
 && pip="python -m pip --python /opt/quorumcast/bin/python install --no-cache-dir -c constraints.txt" \
 && if [ -n "$TORCH_INDEX" ]; then $pip --no-deps --index-url "$TORCH_INDEX" torch; fi \
 && $pip ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.13-slim
RUN useradd --uid 10001 --user-group --create-home quorumcast \
 && install -d -o quorumcast -g quorumcast /data /data/huggingface /secrets
COPY --from=build /opt/quorumcast /opt/quorumcast
ENV PATH=/opt/quorumcast/bin:$PATH QUORUMCAST_DATA_DIR=/data HF_HOME=/data/huggingface
USER 10001
WORKDIR /data
EXPOSE 8000
# Without QUORUMCAST_API_KEYS the server makes a key, and keeps it in /data/api-key.
CMD ["quorumcast", "serve", "--host", "0.0.0.0"]
