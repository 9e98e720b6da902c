# From the repository's root, with a target of encoder, detector, detector-cuda or tools:
#   docker buildx build -f deploy/Dockerfile --target encoder --platform linux/amd64,linux/arm64 .
FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY pkg pkg
COPY proto proto
COPY services services
ARG TARGETARCH
# What --version prints, and a device reports.
ARG VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-X github.com/sparsight/sparsight/pkg/program.version=$VERSION" -o /out/ ./cmd/... && mkdir /empty

FROM scratch AS encoder
COPY --from=build /out/sparsight-encoder /usr/local/bin/
COPY --from=build --chown=65532:65532 /empty /data
ENV SPARSIGHT_DATA_DIR=/data
USER 65532:65532
VOLUME /data
ENTRYPOINT ["/usr/local/bin/sparsight-encoder"]

FROM nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04 AS detector-cuda
COPY --from=build /out/sparsight-detector /usr/local/bin/
COPY --from=build --chown=65532:65532 /empty /data
ENV SPARSIGHT_DATA_DIR=/data SPARSIGHT_DEVICE=cuda CUDA_CACHE_PATH=/data/cuda-cache
USER 65532:65532
VOLUME /data
ENTRYPOINT ["/usr/local/bin/sparsight-detector"]

# The CLI, with a shell for scripts.
FROM debian:13-slim AS tools
COPY --from=build /out/sparsight /usr/local/bin/
COPY --from=build --chown=65532:65532 /empty /secrets
COPY --from=build --chown=65532:65532 /empty /state
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/sparsight"]

# The detector can load CUDA, so it needs the C library's loader even on a CPU.
FROM gcr.io/distroless/base-debian13 AS detector
COPY --from=build /out/sparsight-detector /usr/local/bin/
COPY --from=build --chown=65532:65532 /empty /data
ENV SPARSIGHT_DATA_DIR=/data
USER 65532:65532
VOLUME /data
ENTRYPOINT ["/usr/local/bin/sparsight-detector"]
