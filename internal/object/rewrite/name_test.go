package rewrite

import (
	"slices"
	"strings"
	"testing"
)

var members Members = func(name string) bool { return slices.Contains([]string{"m1", "m2", "eu", "eu-west"}, name) }

func TestASuffixCountsOnlyWhereItNamesAMember(t *testing.T) {
	for _, test := range []struct{ name, split, embedded string }{
		{"web", "web ", "web "},
		{"web@m1", "web m1", "web m1"},
		{"web@m9", "web@m9 ", "web@m9 "},
		{"ops@example.com", "ops@example.com ", "ops@example.com "},
		{"ops@m1@m2", "ops@m1 m2", "ops@m1 m2"},
		{"@m1", "@m1 ", "@m1 "},
		{"web@", "web@ ", "web@ "},
		{"web@m1-x7k2p", "web@m1-x7k2p ", "web-x7k2p m1"},
		{"web@m1.17f3a", "web@m1.17f3a ", "web.17f3a m1"},
		{"web@m1x", "web@m1x ", "web@m1x "},
		{"web@eu-west-0", "web@eu-west-0 ", "web-0 eu-west"},
		{"web@eu-east-0", "web@eu-east-0 ", "web-east-0 eu"},
	} {
		if bare, cluster := members.Split(test.name); bare+" "+cluster != test.split {
			t.Errorf("Split(%q) = %q, %q, want %q", test.name, bare, cluster, test.split)
		}
		if bare, cluster := members.splitEmbedded(test.name); bare+" "+cluster != test.embedded {
			t.Errorf("splitEmbedded(%q) = %q, %q, want %q", test.name, bare, cluster, test.embedded)
		}
	}
}

func FuzzSplitLosesNothing(f *testing.F) {
	for _, name := range []string{"web", "web@m1", "ops@m1@m2", "@", "web@eu-west-0", "a@m1.b"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if bare, cluster := members.Split(name); cluster == "" && bare != name || cluster != "" && (bare == "" || !members(cluster) || Join(bare, cluster) != name) {
			t.Errorf("Split(%q) = %q, %q", name, bare, cluster)
		}
		if bare, cluster := members.Split(Join(name, "m2")); name != "" && (bare != name || cluster != "m2") {
			t.Errorf("%q in m2 is read back as %q in %q", name, bare, cluster)
		}
		bare, cluster := members.splitEmbedded(name)
		at := strings.LastIndexByte(name, '@')
		if cluster == "" && bare != name || cluster != "" && (!members(cluster) || Join(bare[:at], cluster)+bare[at:] != name) {
			t.Errorf("splitEmbedded(%q) = %q, %q", name, bare, cluster)
		}
	})
}
