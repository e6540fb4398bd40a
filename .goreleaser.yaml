version: 2
project_name: fleetlens

# GoReleaser wants its own folder, dist, to be empty when it starts.
before:
  hooks:
    - >-
      sh -c 'mkdir -p bin && go run ./hack/notices ./cmd/fleetlens
      linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64 >bin/THIRD_PARTY_NOTICES.txt'

builds:
  - main: ./cmd/fleetlens
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=false]
    ldflags: ["-s -w -X fleetlens.io/fleetlens/internal/cli.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    formats: [tar.gz]
    files:
      - README*
      - LICENSE*
      - {src: bin/THIRD_PARTY_NOTICES.txt, strip_parent: true}
    format_overrides:
      - goos: windows
        formats: [zip]

checksum:
  name_template: checksums.txt

# Written to dist/krew/fleetlens.yaml, with the addresses of the release. Submitting it to an index is done by hand.
krews:
  - name: fleetlens
    skip_upload: true
    homepage: '{{ trimsuffix .GitURL ".git" }}'
    short_description: Use all your clusters as one
    description: |
      Serves the contexts of your kubeconfig as one Kubernetes API, so that
      kubectl and k9s list, watch and change objects across all of them.
      Nothing is installed on any cluster.
