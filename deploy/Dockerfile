# From the root of the checkout:
#   docker build -f deploy/Dockerfile -t localhost/mcpramp:0.1.0 .
# Or from what deploy/build-static has put into dist/, with no base image:
#   docker build -f deploy/Dockerfile -t localhost/mcpramp:0.1.0 --build-context prebuilt=dist .

FROM docker.io/library/rust:1.95-bookworm AS compiler
WORKDIR /source
COPY . .
RUN deploy/build-static

FROM scratch AS prebuilt
COPY --from=compiler /source/dist/ /

FROM scratch
COPY --from=prebuilt ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=prebuilt mcpramp /usr/local/bin/mcpramp
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["mcpramp"]
