# The same image as `make image` writes, for those who have a container engine.
FROM rust:1.95 AS build
WORKDIR /source
COPY . .
RUN packaging/image --output /image.tar --root /root-of-image

FROM scratch
COPY --from=build /root-of-image /
ENV PATH=/usr/bin
USER 65532:65532
