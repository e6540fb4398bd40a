package podplugin

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	admissions = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "fleetlens_plugin_admissions_total", Help: "Pods that were given to a plugin, by member, plugin and result.",
	}, []string{"member", "plugin", "result"})
	refusals = metrics.NewCounter(&metrics.CounterOpts{
		Name: "fleetlens_plugin_refusals_total", Help: "Calls to the webhook with a wrong token, or for no member.",
	})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(admissions, refusals) })
)

func (c *cluster) count(plugin string, err error) {
	result := "ok"
	if err != nil {
		result = "failed"
	}
	if c.plugins[plugin] == nil { // or pods could make up label values
		plugin = ""
	}
	admissions.WithLabelValues(c.member.Name, plugin, result).Inc()
}
