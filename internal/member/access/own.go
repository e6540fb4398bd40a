package access

import "k8s.io/apiserver/pkg/authentication/user"

// PluginsName is what the pod plugins would be called on the host.
const PluginsName = "system:plugins"

// isOwn reports whether a name is one under which the server acts of its own accord. Members grant it rights, so no
// caller may have it.
func isOwn(name string) bool { return name == PluginsName }

// Plugins returns the identity of the pod plugins. It has the prefix in every member, as all of "system:" does.
func Plugins() Identity {
	return Identity{Info: &user.DefaultInfo{Name: PluginsName}, key: PluginsName}
}
