package lab

import (
	"context"
	"fmt"
	"sync"
	"testing"
)

// The tests' own network namespace is the router between the nodes. So the tests reach both directly, and each packet
// from one cluster to the other passes the router's FORWARD chain, with its node's address as the source.
//
//	host 10.10.1.2 ── 10.10.1.1 tests, registry 10.10.2.1 ── 10.10.2.2 eu-1

// startRouter adds a rule that only turns connection tracking on, so that later rules know who opened a connection.
func (l *Lab) startRouter(ctx context.Context) error {
	_, err := l.Run(ctx, `echo 1 >/proc/sys/net/ipv4/ip_forward
		ip address add %s/32 dev lo
		iptables --append FORWARD --match conntrack --ctstate ESTABLISHED --jump ACCEPT
		mkdir /run/netns
		mount --bind --make-shared /run/netns /run/netns`, registryAddress)
	return err
}

// connect makes the node's network namespace, with a link to the router.
func (c *Cluster) connect(ctx context.Context) error {
	_, err := c.lab.Run(ctx, `ip netns add %[1]s
		ip link add to-%[1]s up type veth peer name eth0 netns %[1]s
		ip address add 10.10.%[2]d.1/24 dev to-%[1]s
		ip -n %[1]s link set lo up
		ip -n %[1]s link set eth0 up
		ip -n %[1]s address add %[3]s/24 dev eth0
		ip -n %[1]s route add default via 10.10.%[2]d.1`, c.Name, c.number, c.Address)
	return err
}

// HideMember drops every connection that the host or its pods open, or have opened, to the member. The member's pods
// still reach the host, and the test reaches both. It lasts until heal is called or the test ends.
func (l *Lab) HideMember(t testing.TB) (heal func()) {
	t.Helper()
	return l.Host.filter(t, "--jump DROP")
}

// CutMemberConnections resets each connection that the member or its pods have opened to the host, when one of its ends
// next sends, and refuses new ones. It lasts until heal is called or the test ends.
func (l *Lab) CutMemberConnections(t testing.TB) (heal func()) {
	t.Helper()
	return l.Member.filter(t, "--protocol tcp --jump REJECT --reject-with tcp-reset")
}

// FreezeMemberConnections is CutMemberConnections with silence in place of the resets.
func (l *Lab) FreezeMemberConnections(t testing.TB) (heal func()) {
	t.Helper()
	return l.Member.filter(t, "--jump DROP")
}

// filter applies an action to the packets, in both directions, of the connections that c opens to the other cluster.
func (c *Cluster) filter(t testing.TB, action string) (heal func()) {
	t.Helper()
	rule := fmt.Sprintf("FORWARD --match conntrack --ctorigsrc %s %s", c.Address, action)
	c.lab.Must(t, "iptables --insert %s", rule)
	heal = sync.OnceFunc(func() { c.lab.Must(t, "iptables --delete %s", rule) })
	t.Cleanup(heal)
	return heal
}
