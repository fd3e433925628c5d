ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
# With s3,cuda the image can use a GPU, whose driver the container runtime brings in.
ARG EXTRAS=s3
COPY . /source
RUN python -m venv --without-pip /opt/tensorpost \
    && python -m pip --python /opt/tensorpost/bin/python install --no-cache-dir "/source[${EXTRAS}]" \
    && find /opt/tensorpost -type d -name tests -prune -exec rm -r {} +

FROM ${BASE_IMAGE}
COPY --from=build /opt/tensorpost /opt/tensorpost
RUN useradd --uid 10001 --home-dir /data --no-create-home tensorpost && install -d -o 10001 -g 0 -m 775 /data

# All that is written goes to the volume, so the root may be read-only. Kernels are compiled there and not here,
# because they depend on the CPU that runs them.
ENV PATH=/opt/tensorpost/bin:$PATH \
    TENSORPOST_HOST=0.0.0.0 \
    TENSORPOST_STORE=/data/store \
    TENSORPOST_CACHE=/data/cache \
    TMPDIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=20s CMD ["python", "-I", "-m", "tensorpost_service.probe"]
ENTRYPOINT ["tensorpost"]
CMD ["serve"]
