//go:build node

// Package node tests what only real nodes show: the image, the chart in a real rollout, and real containers.
package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"fleetlens.io/fleetlens/test/harness"
	"fleetlens.io/fleetlens/test/node/lab"
)

var (
	shell        *lab.Lab
	host, member *lab.Cluster
	fleet        lab.Context
)

func TestMain(m *testing.M) {
	lab.Main(m, func(ctx context.Context, l *lab.Lab) error {
		shell, host, member, fleet = l, l.Host, l.Member, l.Fleet
		blocks, err := readManual("install.md", "Install")
		if err != nil {
			return err
		}
		makeImage, _, _ := strings.Cut(blocks[0], "\n")
		if err := l.MakeImage(ctx, makeImage); err != nil {
			return err
		}
		// The namespaces that the manual names, and a pod by which to tell that the fleet shows the member.
		_, err = l.Run(ctx, `kubectl create namespace batch
			kubectl --context eu-1 create namespace batch
			kubectl --context eu-1 create namespace shop
			kubectl --context eu-1 -n shop create deployment till --image=%s`, lab.Busybox)
		return err
	})
}

var (
	headings   = regexp.MustCompile(`(?m)^#+ `)
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
)

// readManual returns the shell blocks between a heading of a page in docs and the next heading.
func readManual(page, heading string) (blocks []string, err error) {
	text, err := os.ReadFile(filepath.Join(shell.Repository, "docs", page))
	if err != nil {
		return nil, err
	}
	for _, section := range headings.Split(string(text), -1) {
		if strings.HasPrefix(section, heading+"\n") {
			for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
				blocks = append(blocks, block[1])
			}
		}
	}
	if len(blocks) == 0 {
		return nil, fmt.Errorf("%s has no commands under %q", page, heading)
	}
	return blocks, nil
}

func manual(t *testing.T, page, heading string) []string {
	t.Helper()
	blocks, err := readManual(page, heading)
	harness.Must(t, err)
	return blocks
}

// installation is what a test has left on the host. The next one keeps or removes it, so that any test can run alone.
var installation struct {
	sync.Mutex
	shared    bool
	uninstall string
}

// replaceInstallation leaves no Fleetlens on either cluster, and notes how to remove the one that the test then installs.
// Such a test is not parallel.
func replaceInstallation(t *testing.T, uninstall string) {
	t.Helper()
	previous := installation.uninstall
	installation.shared, installation.uninstall = false, uninstall
	if previous != "" {
		shell.Must(t, "%s\nkubectl delete namespace fleetlens-system --ignore-not-found", previous)
	}
}

func removal(t *testing.T) string {
	t.Helper()
	return manual(t, "install.md", "Remove")[0]
}

const (
	// arbitraryUser is one that OpenShift might choose.
	arbitraryUser = 1000680000
	memoryLimit   = 256 << 20
	webhookPort   = 30443
)

// useSharedInstallation provides the chart with its add-ons, confined as a strict platform would. The member has joined,
// and the shell's user administers it through the fleet.
func useSharedInstallation(t *testing.T) {
	t.Helper()
	installation.Lock()
	defer installation.Unlock()
	if installation.shared {
		return
	}
	replaceInstallation(t, "kubectl delete virtualnodes --all\n"+removal(t))
	shell.Must(t, `kubectl create namespace fleetlens-system
		kubectl label namespace fleetlens-system pod-security.kubernetes.io/enforce=restricted
		helm install fleetlens artifacts/chart -n fleetlens-system --set image="$IMAGE" \
			--set podSecurityContext.runAsUser=%d,podSecurityContext.runAsGroup=0 --set-string resources.limits.memory=%d \
			--set 'extraArgs={-v=1}' --set virtualNodes.enabled=true \
			--set podPlugins.enabled=true,podPlugins.url=https://%s:%d,podPlugins.service.type=NodePort,podPlugins.service.nodePort=%[4]d
		kubectl -n fleetlens-system rollout status deployment/fleetlens
		fleetlens join eu-1 --member-context eu-1 --grant cluster-admin --virtual-node-namespaces batch --pod-plugins
		fleetlens kubeconfig --merge`, arbitraryUser, memoryLimit, host.Address, webhookPort)
	installation.shared = true
}

func wantIn(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("%q is missing from:\n%s", text, output)
		}
	}
}
