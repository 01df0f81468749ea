# The compiler runs on the builder's own architecture and cross-compiles.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /nodewake ./cmd/nodewake

FROM gcr.io/distroless/static-debian12:nonroot
LABEL org.opencontainers.image.title=nodewake org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /nodewake /nodewake
USER 65532:65532
ENTRYPOINT ["/nodewake"]
