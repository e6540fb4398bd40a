package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// place is where a server's URL leads in a fleet.
type place struct {
	// root is the URL of the host, or of a local server.
	root string
	// scope is empty for the root itself.
	scope string
	// at is nil for the present.
	at *metav1.MicroTime
}

// placeOf undoes ScopePath and PastPath.
func placeOf(server string) (place, error) {
	root, below, _ := strings.Cut(server, strings.TrimSuffix(searchv1alpha1.ScopePath(""), "/proxy"))
	scope, below, _ := strings.Cut(below, "/")
	text, isPast := strings.CutPrefix(below, "proxy"+searchv1alpha1.PastPrefix)
	if !isPast {
		return place{root: root, scope: scope}, nil
	}
	at, err := time.Parse(time.RFC3339, strings.TrimSuffix(text, "/"))
	if err != nil || at.IsZero() {
		return place{}, fmt.Errorf("the context's server has %q after %s, where a time in RFC 3339 belongs", text, searchv1alpha1.PastPrefix)
	}
	return place{root: root, scope: scope, at: &metav1.MicroTime{Time: at}}, nil
}

// contextsPlace returns the place of the current context, if there is one, without a look at its credentials.
func (c *client) contextsPlace() (place, error) {
	config, _ := c.ToRawKubeConfigLoader().RawConfig() // whoever goes on to use the kubeconfig reports what is wrong with it
	if context := config.Contexts[cmp.Or(*c.Context, config.CurrentContext)]; context != nil && config.Clusters[context.Cluster] != nil {
		return placeOf(config.Clusters[context.Cluster].Server)
	}
	return place{}, nil
}

func onlyInThePresent(what string, at *metav1.MicroTime) error {
	return fmt.Errorf("this context shows the fleet as it was at %s, and %s works only on the present: run it outside fleetlens at", report.InFull(at.Time), what)
}
