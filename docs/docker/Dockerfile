# From the top of a clone: docker build -f docs/docker/Dockerfile -t highwater .
# The image holds the archive that `make dist` builds. See docs/install.md.

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN make dist TARGETS=linux/$TARGETARCH && mkdir /prefix /empty && tar -xzf dist/*.tar.gz --strip-components=1 -C /prefix

FROM busybox:stable
COPY --from=build /prefix /usr/local
# For webhooks, and for clients of a cluster with a public CA.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A new volume takes its owner from this directory.
COPY --from=build --chown=65532:65532 /empty /var/lib/highwater
USER 65532:65532
EXPOSE 9092 9192 9292
ENTRYPOINT ["highwater-node"]
CMD ["--help"]
