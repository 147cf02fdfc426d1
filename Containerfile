# Builds an image that serves a model with ds4-server. docs/installing.md says how to run it.

# The base supplies ROCm's HIP runtime. For the CPU alone, docker.io/library/debian:12-slim will do.
ARG BASE=docker.io/rocm/dev-ubuntu-24.04:7.2.4

FROM docker.io/library/debian:12-slim AS build
ARG CMAKE_FLAGS=
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/root/.cache/ccache \
    DS4_CMAKE_FLAGS="-DDS4_BUILD_TESTS=OFF $CMAKE_FLAGS" scripts/build
# The bundles hold copies of LLVM and the other libraries, so the base need not have them.
RUN apt-get install -y -qq --no-install-recommends patchelf && \
    for component in runtime runtime-bundle compiler compiler-bundle; do \
      cmake --install build --prefix /opt/ds4 --component $component --strip || exit; \
    done

FROM $BASE
RUN apt-get update -qq && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      ca-certificates curl libstdc++6 && \
    rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/ds4 /opt/ds4
ENV PATH=/opt/ds4/bin:$PATH HF_HOME=/data/huggingface XDG_CACHE_HOME=/data/cache
# A published port does not reach the container's loopback.
ENV LLAMA_ARG_HOST=0.0.0.0
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["ds4-server"]
