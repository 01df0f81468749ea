# A tag such as v1.2.3 publishes the image, the chart and the CLI binaries,
# under the repository that holds this file.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04 # comes with conda
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: sudo apt-get update
      - run: .ci/run

  publish:
    needs: test
    runs-on: ubuntu-24.04 # comes with helm, yq and gh
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Name the release
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - name: Push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx create --use
          make image
      - name: Push the chart, with that image as its default
        run: |
          yq --inplace '.image.repository = strenv(IMAGE)' manifests/chart/values.yaml
          helm package manifests/chart --version "$VERSION" --app-version "$VERSION" --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push "dist/nodewake-$VERSION.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Build the binaries
        run: |
          for platform in {linux,darwin}-{amd64,arm64}; do
            CGO_ENABLED=0 GOOS="${platform%-*}" GOARCH="${platform#*-}" make build
            tar -czf "dist/nodewake-$VERSION-$platform.tar.gz" LICENSE -C bin nodewake
          done
          cd dist && sha256sum -- *gz > checksums.txt
      - run: gh release create "$GITHUB_REF_NAME" dist/* --generate-notes --verify-tag
