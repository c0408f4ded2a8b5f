# BASE needs Python 3.11 or later, with pip and venv.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
# For a private index, or for a build from a folder of wheels.
ARG PIP_INDEX_URL=""
ARG PIP_FIND_LINKS=""
ARG PIP_NO_INDEX=""
COPY . /source
# The sandbox's installer is the largest dependency, and the servers never import it.
RUN python3 -m venv --without-pip /opt/podmuster \
    && python3 -m pip --python /opt/podmuster/bin/python install --no-cache-dir /source \
    && python3 -m pip --python /opt/podmuster/bin/python uninstall --yes py-rattler

FROM ${BASE}
COPY --from=build /opt/podmuster /opt/podmuster
ENV PATH=/opt/podmuster/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
# Python runs one thread at a time, so a heap for each only costs memory.
ENV MALLOC_ARENA_MAX=1
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["podmuster"]
