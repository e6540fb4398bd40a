package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/doctor"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const testSource = "cluster-api/hub"

// listed is an entry, and what a probe finds. Without an ID the probe fails. Its address defaults to its ID.
type listed struct {
	key, id, address, skip string
	isViewer, isPending    bool
	labels                 map[string]string
}

// joined returns a member that the test's source has made from an entry.
func joined(name, key, id string) fleetv1alpha1.Cluster {
	member := byHand(name, id)
	member.Annotations[sourceAnnotation], member.Annotations[entryAnnotation] = testSource, key
	member.Annotations[placeAnnotation], member.Annotations[titleAnnotation] = splitKey(key)
	return member
}

func byHand(name, id string) fleetv1alpha1.Cluster {
	return fleetv1alpha1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{doctor.MemberIDAnnotation: id}},
		Spec:       fleetv1alpha1.ClusterSpec{APIEndpoint: "https://" + cmp.Or(id, name)},
	}
}

func fromElsewhere(name, key, id string) fleetv1alpha1.Cluster {
	member := joined(name, key, id)
	member.Annotations[sourceAnnotation] = "cluster-api/another-hub"
	return member
}

// withAgent leaves a member only the address that an inventory has recorded.
func withAgent(member fleetv1alpha1.Cluster) fleetv1alpha1.Cluster {
	if member.Annotations[sourceAnnotation] != "" {
		member.Annotations[serverAnnotation] = member.Spec.APIEndpoint
	}
	member.Spec.APIEndpoint = ""
	return member
}

func splitKey(key string) (namespace, title string) {
	if namespace, title, isInHub := strings.Cut(key, "/"); isInHub && !strings.Contains(namespace, ":") {
		return namespace, title
	}
	return "", key
}

func planFor(p Planner, entries []listed) ([]*Item, error) {
	p.HostID, p.HostServer = "host", "https://host"
	p.Inventory = &Inventory{Source: testSource, covers: func(place string) bool { return place != "unread" }}
	all := map[*Entry]Finding{}
	for _, l := range entries {
		e := &Entry{Key: l.key, Server: "https://" + cmp.Or(l.address, l.id, "down."+l.key), Labels: l.labels, skip: l.skip}
		e.Place, e.Title = splitKey(l.key)
		if e.isPending = l.isPending; l.isPending {
			e.Server = ""
		}
		p.Entries, all[e] = append(p.Entries, e), Finding{Access: &Access{Config: &rest.Config{Host: e.Server}}, ID: l.id, IsAdmin: !l.isViewer}
		if l.id == "" {
			all[e] = Finding{Err: errors.New("it is down")}
		}
	}
	picked, err := p.Pick()
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(all, func(e *Entry, _ Finding) bool { return !slices.Contains(picked, e) })
	return p.Plan(all), nil
}

func TestPlan(t *testing.T) {
	type members = []fleetv1alpha1.Cluster
	const arn = "arn:aws:eks:eu-west-1:123456789012:cluster/"
	for name, test := range map[string]struct {
		planner Planner
		entries []listed
		// want has the start of each line: its key, action, member and reason.
		want []string
	}{
		"generated names are cut to the cluster's": {
			entries: []listed{{key: arn + "Shop_EU", id: "a"}, {key: "gke_shop_europe-west1-b_web", id: "b"}, {key: "admin@edge.1", id: "c"}},
			want:    []string{"admin@edge.1 join edge-1 ", arn + "Shop_EU join shop-eu ", "gke_shop_europe-west1-b_web join web "},
		},
		"a contested name goes to the entry that has just that name, or to none": {
			entries: []listed{{key: "prod", id: "a"}, {key: "gke_p_z_prod", id: "b"}, {key: "a/web", id: "c"}, {key: "b/web", id: "d"}},
			want:    []string{"a/web join a-web ", "b/web join b-web ", "gke_p_z_prod join gke-p-z-prod ", "prod join prod "},
		},
		"a rival counts while it is down or not picked": {
			planner: Planner{Exclude: []string{"d/*"}},
			entries: []listed{{key: "a/web", id: "a"}, {key: "b/web"}, {key: "c/db", id: "c"}, {key: "d/db", id: "d"}},
			want:    []string{"a/web join a-web ", "b/web fail  it is down", "c/db join c-db "},
		},
		"a member keeps its name when a rival comes": {
			planner: Planner{Members: members{joined("web", "a/web", "a")}},
			entries: []listed{{key: "a/web", id: "a"}, {key: "b/web", id: "b"}},
			want:    []string{"a/web update web ", "b/web join b-web "},
		},
		"names that cannot be": {
			planner: Planner{Members: members{byHand("taken", "x"), byHand("manual", "")}},
			entries: []listed{{key: "all", id: "a"}, {key: "a/view", id: "v"}, {key: "___", id: "b"}, {key: "taken", id: "c"}, {key: "a/manual", id: "d"}},
			want: []string{
				`___ fail  it cannot be called ""`, "a/manual fail  the member manual was written by hand", "a/view join a-view ",
				`all fail  it cannot be called "all"`, "taken fail  the member taken is another cluster: pass --rename taken=NAME",
			},
		},
		"a chosen name comes before a derived one, and renames no member": {
			planner: Planner{Renames: map[string]string{"z": "web", "old": "new"}, Members: members{joined("old", "old", "o")}},
			entries: []listed{{key: "a/web", id: "a"}, {key: "z", id: "z"}, {key: "old", id: "o"}},
			want:    []string{"a/web join a-web ", "old fail old a member cannot be renamed", "z join web "},
		},
		"of the entries for one cluster, an administrator's is used": {
			entries: []listed{{key: "a@prod", id: "p", isViewer: true}, {key: "expired@prod", address: "P:443/"}, {key: "root@prod", id: "p"}, {key: "vpn@prod", id: "p", address: "vpn"}},
			want:    []string{"a@prod skip  it is the same cluster as root@prod", "expired@prod skip  it has the address of root@prod", "root@prod join prod ", "vpn@prod skip "},
		},
		"the entry that has joined a cluster keeps it, even while it fails": {
			planner: Planner{Members: members{joined("one", "z1", "a"), joined("two", "z2", "b")}},
			entries: []listed{{key: "a1", id: "a"}, {key: "z1", id: "a"}, {key: "a2", id: "b", address: "vpn"}, {key: "z2"}},
			want:    []string{"a1 skip  it is the same cluster as z1", "a2 skip two it was joined as z2", "z1 update one ", "z2 fail two it is down"},
		},
		"twins at two addresses join with the flag": {
			planner: Planner{AllowTwin: true},
			entries: []listed{{key: "a", id: "a"}, {key: "again", id: "a"}, {key: "copy", id: "a", address: "copy"}},
			want:    []string{"a join a ", "again skip ", "copy join copy "},
		},
		"twins that have joined stay without it": {
			planner: Planner{Prune: true, Members: members{joined("a", "a", "a"), joined("copy", "copy", "a")}},
			entries: []listed{{key: "a", id: "a"}, {key: "copy", id: "a", address: "copy"}},
			want:    []string{"a update a ", "copy update copy "},
		},
		"two twins never share a member, and one with an agent is not joined again": {
			planner: Planner{AllowTwin: true, Members: members{joined("a", "a", "a"), withAgent(byHand("edge", "e"))}},
			entries: []listed{{key: "a", id: "a", address: "moved"}, {key: "copy", id: "a"}, {key: "e", id: "e"}},
			want:    []string{"a update a ", "copy join copy ", "e skip edge "},
		},
		"the host is known by its ID or its address": {
			entries: []listed{{key: "lb", id: "host", address: "lb"}, {key: "viewer", address: "host"}},
			want:    []string{"lb skip  it is the host", "viewer skip  it is the host"},
		},
		"others' members are left alone": {
			planner: Planner{Prune: true, Members: members{byHand("pci", "a"), fromElsewhere("b", "b", "b"), byHand("c", "c"), fromElsewhere("d", "d", "d")}},
			entries: []listed{{key: "a", id: "a"}, {key: "b", id: "b"}},
			want:    []string{"a skip pci it was joined by hand", "b skip b it was joined from cluster-api/another-hub"},
		},
		"or are adopted under their names": {
			planner: Planner{Adopt: true, Prune: true, Members: members{byHand("pci", "a"), byHand("c", "c")}},
			entries: []listed{{key: "a", id: "a"}},
			want:    []string{"a update pci "},
		},
		"a rebuilt cluster does not inherit a name": {
			planner: Planner{Prune: true, Members: members{joined("a", "a", "old")}},
			entries: []listed{{key: "a", id: "new"}},
			want:    []string{"a fail a it is another cluster than the one that joined"},
		},
		"an entry that now leads to another member": {
			planner: Planner{Prune: true, Members: members{joined("a", "default", "a"), joined("b", "default@b", "b")}},
			entries: []listed{{key: "default", id: "b"}},
			want:    []string{"default update b ", "default keep a its entry now leads to another cluster"},
		},
		"a lost entry is only told of": {
			planner: Planner{Members: members{joined("gone", "gone", "g"), joined("far", "unread/far", "f")}},
			entries: []listed{{key: "a", id: "a"}},
			want:    []string{"a join a ", "gone keep gone its entry has gone: --prune"},
		},
		"prune spares what is renamed, down, waiting, excluded or unread": {
			planner: Planner{Prune: true, Exclude: []string{"x*"}, Members: members{
				joined("gone", "gone", "g"), joined("before", "before", "r"), joined("down", "down", "d"), joined("wait", "wait", "w"),
				withAgent(joined("moved", "moved", "m")), joined("named", "ns/x-gone", "x"), joined("far", "unread/far", "f"),
			}},
			entries: []listed{{key: "after", id: "r", address: "new"}, {key: "down"}, {key: "wait", skip: "not yet"}, {key: "x-moved", id: "m"}},
			want: []string{
				"after update before ", "down fail down ", "wait skip wait not yet", "gone prune gone ", "unread/far keep far its entry was in unread",
			},
		},
		"an unknown entry that fails holds back the prune": {
			planner: Planner{Prune: true, Members: members{joined("gone", "gone", "g")}},
			entries: []listed{{key: "who"}},
			want:    []string{"who fail ", "gone keep gone its entry has gone, but who has failed"},
		},
		"an unknown entry that has no address yet holds back the prune": {
			planner: Planner{Prune: true, Members: members{joined("gone", "gone", "g")}},
			entries: []listed{{key: "moved", skip: "not yet", isPending: true}},
			want:    []string{"moved skip  not yet", "gone keep gone its entry has gone, but moved"},
		},
		"a selector prunes nothing that it passes over": {
			planner: Planner{Prune: true, Selector: labels.SelectorFromSet(labels.Set{"env": "prod"}), Members: members{joined("dev", "dev", "d"), joined("gone", "gone", "g")}},
			entries: []listed{{key: "dev", id: "d"}, {key: "prod", id: "p", labels: map[string]string{"env": "prod"}}},
			want:    []string{"prod join prod "},
		},
		"one lost member can be picked alone": {
			planner: Planner{Prune: true, Include: []string{"one"}, Members: members{joined("one", "one", "1"), joined("two", "two", "2")}},
			entries: []listed{{key: "a", id: "a"}},
			want:    []string{"one prune one "},
		},
	} {
		t.Run(name, func(t *testing.T) {
			reversed := slices.Clone(test.entries)
			slices.Reverse(reversed)
			for _, entries := range [][]listed{test.entries, reversed} {
				items, err := planFor(test.planner, entries)
				if err != nil {
					t.Fatal(err)
				}
				var got []string
				for _, item := range items {
					got = append(got, fmt.Sprint(item.Key, " ", item.Action, " ", item.Name, " ", item.Reason))
				}
				if !slices.EqualFunc(got, test.want, strings.HasPrefix) {
					t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(test.want, "\n"))
				}
			}
		})
	}
}

func TestFlagsThatNameNothingAreRefused(t *testing.T) {
	for want, planner := range map[string]Planner{
		"leave none of the 2 entries": {Include: []string{"wbe"}},
		"names 0":                     {Renames: map[string]string{"wbe": "x"}},
		"names 2":                     {Renames: map[string]string{"web": "x"}},
		"lower-case letters":          {Renames: map[string]string{"a/web": "X"}},
	} {
		if _, err := planFor(planner, []listed{{key: "a/web", id: "a"}, {key: "b/web", id: "b"}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyATeamsOwnLabelsAreCopied(t *testing.T) {
	want := map[string]string{"env": "prod", "topology.kubernetes.io/region": "eu", "notkarmada.io/x": "y", "helm.sh": ""}
	all := labels.Merge(want, labels.Set{
		"argocd.argoproj.io/secret-type": "cluster", "app.kubernetes.io/instance": "clusters", "topology.cluster.x-k8s.io/owned": "",
		"kustomize.toolkit.fluxcd.io/name": "clusters", "fleetlens.io/own-registry": "true", "region": "West Europe",
	})
	items, err := planFor(Planner{}, []listed{{key: "a", id: "a", labels: all}})
	if err != nil {
		t.Fatal(err)
	}
	if got := items[0]; !maps.Equal(got.Labels, want) || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], "region=West Europe") {
		t.Errorf("got %v, with the warnings %q", got.Labels, got.Warnings)
	}
}
