package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/fleet"
)

// Clients were made for one cluster, in which a name is one object. This file tells from a request how its client
// would treat several members' copies of a name, so that it gets them, a Warning or a refusal.

// kubectlCommand returns the command that kubectl says it is running, such as "rollout status", or "".
func (r *request) kubectlCommand() string {
	_, command, _ := strings.Cut(r.Header.Get("Kubectl-Command"), " ")
	return command
}

// mayRepeatNames reports whether a list or a watch could have objects that only their annotation tells apart. A
// Table is for looking at, and has a column that does.
func (r *request) mayRepeatNames(o *listOptions) bool {
	return len(r.caller.Members) > 1 && o.format.form != tableRow && !fleet.IsNamespaces(r.resource) &&
		!r.caller.Scope.QualifiedNames && o.Selection.Pinned == ""
}

// keysByName reports whether the client keeps one object for each name. Informers do, and send a version with every list.
func (r *request) keysByName(o *listOptions) bool {
	switch command := r.kubectlCommand(); {
	case o.Watch:
		// kubectl get prints each event. But without the version of a list, it was asked for one object.
		return command != "get" || o.version == 0
	case o.ResourceVersion != "":
		return true
	default:
		return command != "" && command != "get"
	}
}

// kubectlChunkSize is the default of kubectl's --chunk-size.
const kubectlChunkSize = 500

// wantsAllPages reports whether pages only slow the client down. kubectl get prints nothing until it has them all, and
// after the tenth it asks for five a second. The API lets a server answer with everything instead.
func (r *request) wantsAllPages(o *listOptions) bool {
	return r.kubectlCommand() == "get" && o.Limit == kubectlChunkSize
}

func (o *listOptions) isByName() bool {
	_, byName := o.Selection.Common.Exactly(cache.FieldName)
	return byName
}

// guardCopies refuses the start of a list or a watch, or warns, if its client would mistake copies for each other.
func (r *request) guardCopies(o *listOptions, l *fleet.Listing, qualified bool) error {
	command := r.kubectlCommand()
	if err := r.guardReleases(o, l); err != nil || qualified || !r.mayRepeatNames(o) {
		return err
	}
	switch {
	case !o.Watch && (command == "wait" || command == "rollout status"):
		// These go on to follow each name with an informer, which would take a refusal as a reason to try for ever.
		return r.caller.CheckNames(l)
	case !o.Watch && (command == "cordon" || command == "uncordon" || command == "drain"):
		// These print each node's refusal, and go on: drain would empty every member's node of that name.
		return r.caller.CheckNames(l)
	case command == "" && (r.keysByName(o) || o.isByName()):
		if name, clusters := fleet.FirstShared(l.After(cache.Key{})); name != "" {
			fleet.Warn(r.Context(), fmt.Sprintf("%s %q is in %s, and a client that keys objects by name keeps only one copy: give it the context qualified",
				r.resource, name, fleet.Some(clusters)))
		}
	}
	return nil
}

// guardReleases is guardCopies for Helm. It knows a release by a label of the Secrets or ConfigMaps that hold its
// revisions, so qualified names do not help it.
func (r *request) guardReleases(o *listOptions, l *fleet.Listing) error {
	if o.format.form == tableRow || r.kubectlCommand() != "" || !slices.Contains(strings.Split(o.Selection.Text[0], ","), "owner=helm") {
		return nil
	}
	holders := map[[2]string]string{}
	for e := range l.After(cache.Key{}) {
		release := [2]string{e.Namespace(), e.Labels().Get("name")}
		if other := holders[release]; other != "" && other != e.Cluster() {
			err := fleet.Errorf(http.StatusBadRequest, "release %q is in more than one cluster, and Helm would take them for one: use a cluster's own context, such as %s",
				release[1], fleet.Some(clustersOfRelease(l, release)))
			if strings.HasPrefix(r.UserAgent(), "Helm/") {
				return err
			}
			fleet.Warn(r.Context(), err.Error())
			return nil
		}
		holders[release] = e.Cluster()
	}
	return nil
}

func clustersOfRelease(l *fleet.Listing, release [2]string) (clusters []string) {
	for e := range l.After(cache.Key{}) {
		if release == [2]string{e.Namespace(), e.Labels().Get("name")} {
			clusters = append(clusters, e.Cluster())
		}
	}
	slices.Sort(clusters)
	return slices.Compact(clusters)
}

// warnOfOwner tells a caller who has not named a member where their object is. One who means a file or a change to
// hold everywhere also learns where it does not.
func (r *request) warnOfOwner(object *fleet.Object) {
	if object.Named {
		return
	}
	text := fmt.Sprintf("%s %q is in cluster %s", r.resource, object.Name, object.Member.Name)
	if len(object.Lacking) > 0 && r.Method != http.MethodDelete && r.info.Subresource == "" {
		text += ", and not in " + fleet.Some(object.Lacking)
	}
	fleet.Warn(r.Context(), text)
}
