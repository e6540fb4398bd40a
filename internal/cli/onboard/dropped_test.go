package onboard

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestAnAgentsDroppedSettingsAreListed(t *testing.T) {
	pod := func(j Join, hostCA []byte) corev1.PodSpec {
		j.Name, j.Member = "edge", UnreachedMember("edge")
		plan := j.agentDeployment(nil, hostCA)
		return typed[appsv1.Deployment](plan[len(plan)-1].Object).Spec.Template.Spec
	}
	plain := pod(Join{Agent: Agent{HostEndpoint: "https://b.test"}}, nil)
	full := pod(Join{TokenLifetime: time.Hour, Agent: Agent{
		HostEndpoint: "https://a.test", HostTLSServerName: "a", HostProxyURL: "http://proxy.test", PullSecrets: []string{"registry"},
	}}, []byte("ca"))
	want := []string{
		"--host-endpoint goes from https://a.test to https://b.test", "--host-tls-server-name is dropped", "--host-ca-file is dropped",
		"--token-lifetime is dropped", "--host-proxy-url is dropped", "--image-pull-secrets loses registry",
	}
	if got := droppedOfAgent(full, plain); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := droppedOfAgent(full, full); len(got) > 0 {
		t.Errorf("the same settings give %q", got)
	}
}
