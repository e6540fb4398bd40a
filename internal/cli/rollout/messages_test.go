package rollout

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestALongPreviewIsBriefOnlyBeforeAWrite(t *testing.T) {
	p := newPlan([]*Member{{Name: "m1"}}, Options{})
	c := p.clusters[0]
	for i := range 400 {
		object := fmt.Sprintf("apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}", i)
		s := stepBetween(nil, parse(t, object))
		if i == 399 {
			s = stepBetween(parse(t, object), parse(t, object+", data: {k: v}"))
		}
		s.warn("Helm manages it")
		s.fail(fmt.Errorf("c%d is forbidden", i))
		s.cluster, c.steps = c, append(c.steps, s)
	}
	var brief, whole strings.Builder
	for isBrief, out := range map[bool]*strings.Builder{true: &brief, false: &whole} {
		p.PrintDiff(out, false, isBrief)
		p.PrintFindings(out, isBrief)
	}
	for _, want := range []string{
		"configmap/c399: update in m1", "and 380 more differences, which --dry-run shows:\n  configmap: create in m1: c19, c20, c21, c22, c23 and 375 more\n",
		"Warning: m1: configmap/c0 and 399 more: Helm manages it\n", "Error: and 380 more",
	} {
		if !strings.Contains(brief.String(), want) || strings.Count(brief.String(), "\n") > 200 {
			t.Fatalf("want %q, and 200 lines at most:\n%s", want, &brief)
		}
	}
	if got := strings.Count(whole.String(), "configmap/c"); got != 3*400 {
		t.Errorf("the whole preview names objects %d times", got)
	}
}

func TestAnErrorSaysItsCauseOnceAndBriefly(t *testing.T) {
	invalid := func(cause *field.Error) error {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Job"}, "a", field.ErrorList{cause})
	}
	long, spec := strings.Repeat("x", 300), field.NewPath("spec")
	for err, want := range map[error]string{
		invalid(field.Invalid(spec, corev1.PodSpec{Hostname: long}, "field is immutable")): `Job "a" is invalid: spec: field is immutable`,
		invalid(field.Forbidden(spec, "it is immutable\n"+long)):                           `Job "a" is invalid: spec: Forbidden: it is immutable`,
		invalid(field.Invalid(spec, []int{1}, "too few")):                                  `Job "a" is invalid: spec: Invalid value: [1]: too few`,
	} {
		s := &step{}
		if s.fail(err); s.err.Error() != want {
			t.Errorf("got %s, want %s", s.err, want)
		}
	}
}

func TestTheWordsAfterAnInterruptFitWhatWasWritten(t *testing.T) {
	for _, c := range []struct {
		outcomes []Outcome
		options  Options
		err      error
		want     string
	}{
		{[]Outcome{NotChanged}, Options{Rollback: true}, nil, "has written nothing."},
		{[]Outcome{Changed, NotChanged}, Options{}, nil, "finishes the job."},
		{[]Outcome{Changed, Unknown}, Options{}, nil, "finishes the job."},
		{[]Outcome{Changed}, Options{Wait: true}, nil, "waits for health again."},
		{[]Outcome{Changed}, Options{Wait: true, Rollback: true}, nil, "does not cover this run's writes."},
		{[]Outcome{Changed, RolledBack}, Options{}, ErrRollbackInterrupted, "undoes what is left of it."},
		{[]Outcome{RolledBack}, Options{}, ErrRollbackInterrupted, "seen to be healthy again."},
	} {
		p := newPlan([]*Member{{Name: "m1"}}, c.options)
		for _, outcome := range c.outcomes {
			p.clusters[0].wave, p.clusters[0].steps = 1, append(p.clusters[0].steps, &step{action: Update, outcome: outcome})
		}
		if got := p.AfterInterrupt(c.err); !strings.HasSuffix(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.outcomes, got, c.want)
		}
	}
}
