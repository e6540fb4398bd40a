package inventory

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"fleetlens.io/fleetlens/internal/member/provider"
)

// The extensions in which a profile proposes more for its plugin.
const (
	argsExtension = "clusterprofiles.multicluster.x-k8s.io/exec/additional-args"
	envExtension  = "clusterprofiles.multicluster.x-k8s.io/exec/additional-envs"
)

type clusterProfile struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		AccessProviders []offer `json:"accessProviders"`
		// CredentialProviders is the earlier name, which only v1alpha1 has.
		CredentialProviders []offer `json:"credentialProviders"`
	} `json:"status"`
}

// offer is a profile's address for those who have the provider of a name.
type offer struct {
	Name    string              `json:"name"`
	Cluster clientcmdv1.Cluster `json:"cluster"`
}

func (h *hub) clusterProfiles(ctx context.Context) (entries []*Entry, _ error) {
	providers, err := provider.ReadFile(h.ProviderFile)
	if err != nil {
		return nil, err
	}
	// The earlier version comes first, since it shows both lists of providers.
	profiles, err := list[clusterProfile](ctx, h, schema.GroupResource{Group: "multicluster.x-k8s.io", Resource: "clusterprofiles"}, "v1alpha1", "v1alpha2")
	for _, profile := range profiles {
		entries = append(entries, profile.entry(providers))
	}
	return entries, err
}

// entry uses the first provider of the file that the profile has an offer for.
func (c clusterProfile) entry(providers []provider.Provider) *Entry {
	e, offers := newEntry(c.Metadata, ""), slices.Concat(c.Status.AccessProviders, c.Status.CredentialProviders)
	if len(offers) == 0 {
		if e.skip == "" {
			e.skip, e.isPending = "its status has no access provider yet", true
		}
		return e
	}
	for _, p := range providers {
		if i := slices.IndexFunc(offers, func(o offer) bool { return o.Name == p.Name }); i >= 0 {
			e.Server = offers[i].Cluster.Server
			e.connect = func(context.Context) (*Access, error) { return providerAccess(p, offers[i].Cluster) }
			return e
		}
	}
	var names []string
	for _, o := range offers {
		names = append(names, o.Name)
	}
	e.Server = offers[0].Cluster.Server
	e.connect = func(context.Context) (*Access, error) {
		return nil, fmt.Errorf("it needs a credential plugin for one of the providers %q: list that in --clusterprofile-provider-file", slices.Compact(names))
	}
	return e
}

// providerAccess needs no consent for the command, since the user has written the file.
func providerAccess(p provider.Provider, offered clientcmdv1.Cluster) (*Access, error) {
	cluster := &clientcmdapi.Cluster{
		Server: offered.Server, ProxyURL: offered.ProxyURL, TLSServerName: offered.TLSServerName, InsecureSkipTLSVerify: offered.InsecureSkipTLSVerify,
		CertificateAuthority: offered.CertificateAuthority, CertificateAuthorityData: offered.CertificateAuthorityData,
	}
	plugin := p.ExecConfig.DeepCopy()
	for _, extension := range offered.Extensions {
		var args []string
		var env map[string]string
		var err error
		switch text := extension.Extension.Raw; {
		case extension.Name == execExtension:
			cluster.Extensions = map[string]runtime.Object{execExtension: &runtime.Unknown{Raw: text, ContentType: runtime.ContentTypeJSON}}
		case extension.Name == argsExtension && p.ArgsPolicy == "Append":
			err = yaml.Unmarshal(text, &args)
		case extension.Name == envExtension && p.EnvPolicy != "" && p.EnvPolicy != "Ignore":
			err = yaml.Unmarshal(text, &env)
		}
		if err != nil {
			return nil, fmt.Errorf("its extension %s: %w", extension.Name, err)
		}
		plugin.Args = append(plugin.Args, args...)
		for _, name := range slices.Sorted(maps.Keys(env)) {
			isSet := slices.ContainsFunc(plugin.Env, func(v clientcmdapi.ExecEnvVar) bool { return v.Name == name })
			if !isSet || p.EnvPolicy == "Replace" { // of two with one name, a command gets the later
				plugin.Env = append(plugin.Env, clientcmdapi.ExecEnvVar{Name: name, Value: env[name]})
			}
		}
	}
	return access(cluster, &clientcmdapi.AuthInfo{Exec: plugin})
}
