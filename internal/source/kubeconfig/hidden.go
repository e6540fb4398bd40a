package kubeconfig

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// revealHidden adds the contexts that merging has lost. Of several files' entries with one name kubectl keeps the first,
// and tools such as k3s and kubeadm write the same names into every file. Each such context is added as NAME@FILE, with
// its own file's cluster and user. One that has a name of its own, but would reach an earlier file's server, gets those
// under that name. It returns a note for each.
func revealHidden(merged *clientcmdapi.Config, paths []string) (notes []string, _ error) {
	for _, path := range paths {
		own, err := (&clientcmd.ClientConfigLoadingRules{Precedence: []string{path}}).Load()
		if err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(own.Contexts)) {
			context, kept := own.Contexts[name], merged.Contexts[name]
			cluster, user := own.Clusters[context.Cluster], own.AuthInfos[context.AuthInfo]
			if kept == nil || cluster == nil {
				continue
			}
			// An earlier file's user may be meant for this file's context, as kubectl has it. Its other server is not.
			keptCluster := merged.Clusters[kept.Cluster]
			if kept.LocationOfOrigin == context.LocationOfOrigin && keptCluster != nil && keptCluster.Server == cluster.Server {
				continue
			}
			revealed := freeName(merged, name+"@"+stem(path))
			note := fmt.Sprintf("context %q of %s is called %q here, because an earlier file has taken its name", name, path, revealed)
			if kept.LocationOfOrigin == context.LocationOfOrigin {
				revealed = name
				note = fmt.Sprintf("context %q uses the cluster and user of %s, although kubectl takes an earlier file's cluster %q for it", name, path, context.Cluster)
			}
			key := path + "#" + name
			merged.Clusters[key], merged.AuthInfos[key] = cluster, cmp.Or(user, merged.AuthInfos[context.AuthInfo], clientcmdapi.NewAuthInfo())
			merged.Contexts[revealed] = &clientcmdapi.Context{Cluster: key, AuthInfo: key, Namespace: context.Namespace}
			if context.AuthInfo == userName {
				merged.Contexts[revealed].AuthInfo = userName
			}
			notes = append(notes, note)
		}
	}
	return notes, nil
}

// stem returns what tells a file from others: its name without the extension, or its folder's if it has the usual one.
func stem(path string) string {
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	if name == "" || name == "config" || name == "kubeconfig" {
		return filepath.Base(filepath.Dir(path))
	}
	return name
}

func freeName(config *clientcmdapi.Config, wanted string) string {
	name := wanted
	for i := 2; config.Contexts[name] != nil; i++ {
		name = fmt.Sprint(wanted, "-", i)
	}
	return name
}
