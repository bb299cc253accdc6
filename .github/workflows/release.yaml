name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-24.04
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version: 1.26.x, check-latest: true} # go.mod names the oldest release that builds, which lacks later security fixes.
      - name: Build
        run: |
          REPOSITORY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/clusterset make dist
          test -f "dist/clusterset-image-${GITHUB_REF_NAME#v}.tar" || { echo "the tag is not the version in internal/model/version"; exit 1; }
      - name: Push the image and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          echo "$GH_TOKEN" | skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          echo "$GH_TOKEN" | .tools/bin/helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          skopeo copy --all "oci-archive:dist/clusterset-image-$version.tar" "docker://$registry/clusterset:$version"
          .tools/bin/helm push "dist/clusterset-$version.tgz" "oci://$registry/charts"
      - name: Publish the files
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file CHANGELOG.md
