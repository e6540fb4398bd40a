package kubeconfig

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

// names gives each context a DNS label. A label is never changed or given to another context, so that web@prod
// means one thing for as long as the server runs.
type names struct {
	of    map[string]string
	taken sets.Set[string]
}

func newNames(reserved []string) *names {
	return &names{of: map[string]string{}, taken: sets.New(reserved...)}
}

// give names a context as its user wishes, unless that would change what a name means.
func (n *names) give(context, name string) {
	if n.of[context] == "" && !n.taken.Has(name) {
		n.of[context] = name
		n.taken.Insert(name)
	}
}

// assign gives each new context the first of its labels that is free and that no other wants as much. So when two
// would be prod neither is, and adding a context cannot make the next run's prod another cluster.
func (n *names) assign(contexts []string) {
	spellings := []func(string) string{
		func(context string) string { return context },
		shortName,
		label,
	}
	for attempt := 0; ; attempt++ {
		wanted := map[string][]string{}
		for _, context := range contexts {
			if n.of[context] != "" {
				continue
			}
			name := hashed(context, attempt)
			if attempt < len(spellings) {
				name = spellings[attempt](context)
			}
			wanted[name] = append(wanted[name], context)
		}
		if len(wanted) == 0 {
			return
		}
		for name, by := range wanted {
			if len(by) == 1 && !n.taken.Has(name) && len(validation.IsDNS1123Label(name)) == 0 {
				n.of[by[0]] = name
			}
			n.taken.Insert(name)
		}
	}
}

// generatedNames finds the cluster in the context names that tools write.
var generatedNames = regexp.MustCompile(`^(?:` +
	`arn:[^/]+/(.+)` + // aws eks
	`|(?:gke|connectgateway)_[^_]+_[^_]+_(.+)` + // gcloud
	`|[^/]+/([^/]+):\d+/.+` + // oc login
	`|.+@(.+?)(?:\.[^.]+\.eksctl\.io)?` + // kubeadm, eksctl
	`)$`)

func shortName(context string) string {
	return label(generatedNames.ReplaceAllString(context, "$1$2$3$4"))
}

func label(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	}), "-")
}

func hashed(context string, attempt int) string {
	short, sum := shortName(context), sha256.Sum256(fmt.Append(nil, attempt, context))
	return label(fmt.Sprintf("%.56s-%x", short, sum[:3]))
}

// Globs are patterns for names, in which * stands for any text, slashes included, and ? for one character.
type Globs []string

// Match reports whether any of the patterns matches the whole name.
func (g Globs) Match(name string) bool {
	return slices.ContainsFunc(g, func(glob string) bool {
		expression := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(glob))
		matched, _ := regexp.MatchString("(?s)^"+expression+"$", name) // it fails only for what is not UTF-8
		return matched
	})
}
