FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=devel
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X fleetlens.io/fleetlens/internal/cli.release=$VERSION" -o /fleetlens ./cmd/fleetlens

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /fleetlens /fleetlens
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["/fleetlens"]
CMD ["serve"]
