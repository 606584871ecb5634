# From the top of the repository: docker build -f deploy/Dockerfile -t hotrow:local .
# `make image` builds the same without Docker. A test compares the two.
FROM golang:1.25 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w" -o /hotrow ./cmd/hotrow && mkdir /state

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /hotrow /usr/local/bin/hotrow
COPY --from=build --chown=65532:65532 /state /var/lib/hotrow
USER 65532:65532
ENV PATH=/usr/local/bin
# The rules file needs `listen: :3307`, `admin: :9307` and `state_dir: /var/lib/hotrow`.
WORKDIR /etc/hotrow
VOLUME /var/lib/hotrow
EXPOSE 3307 9307
ENTRYPOINT ["/usr/local/bin/hotrow"]
CMD ["serve"]
