package members

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

type storage struct {
	tracker
}

var _ interface {
	rest.Getter
	rest.Lister
	rest.Watcher
	rest.Scoper
	rest.SingularNameProvider
} = &storage{}

// New returns the storage of the members resource.
func New(f Fleet) rest.Storage {
	start := f.Mark()
	return &storage{tracker{fleet: f, members: map[string]*searchv1alpha1.Member{}, floor: start, version: start}}
}

func (*storage) New() runtime.Object     { return &searchv1alpha1.Member{} }
func (*storage) NewList() runtime.Object { return &searchv1alpha1.MemberList{} }
func (*storage) Destroy()                {}
func (*storage) NamespaceScoped() bool   { return false }
func (*storage) GetSingularName() string { return "member" }

// counted returns a copy of a member that counts the objects, and names the namespaces, that the caller may list.
func (s *storage) counted(ctx context.Context, caller *fleet.Caller, shared *searchv1alpha1.Member) *searchv1alpha1.Member {
	own := shared.DeepCopy()
	known := map[string]bool{"": true}
	if m := member.Find(s.fleet.Members(), own.Name); m != nil {
		streams, isSure := s.fleet.Listable(ctx, m, caller.Identity)
		if !isSure && meta.IsStatusConditionTrue(own.Status.Conditions, fleetv1alpha1.ConditionReady) { // or else its row says what is wrong
			fleet.Warn(ctx, "cluster "+m.Name+" has not said what you may list, so not all of its objects are counted: it may just have gone down")
		}
		for _, stream := range streams {
			own.Status.Objects, known[stream.Namespace] = own.Status.Objects+stream.Objects, true
		}
	}
	own.Status.Resources = slices.DeleteFunc(own.Status.Resources, func(r fleetv1alpha1.CachedResource) bool { return !known[r.Namespace] })
	return own
}

func (s *storage) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	if err := s.checkVersion(options.ResourceVersion); err != nil {
		return nil, err
	}
	list, err := s.list(ctx, &internalversion.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name)})
	if err != nil {
		return nil, err
	}
	if len(list.Items) == 0 {
		return nil, apierrors.NewNotFound(searchv1alpha1.Resource("members"), name)
	}
	return &list.Items[0], nil
}

// List answers in one page, as the API allows.
func (s *storage) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	if options.Continue != "" || options.ResourceVersionMatch == metav1.ResourceVersionMatchExact {
		return nil, fleet.Errorf(http.StatusGone, "members are listed only as they are now, in one page")
	}
	if err := s.checkVersion(options.ResourceVersion); err != nil {
		return nil, err
	}
	return s.list(ctx, options)
}

// checkVersion refuses a version that the present is not at least as new as.
func (s *storage) checkVersion(text string) error {
	version, err := fleet.ParseVersion(text)
	if err != nil {
		return err
	}
	return s.fleet.RefuseFuture(version)
}

func (s *storage) list(ctx context.Context, options *internalversion.ListOptions) (*searchv1alpha1.MemberList, error) {
	caller, err := s.fleet.Open(ctx, fleetv1alpha1.ScopeAll)
	if err != nil {
		return nil, err
	}
	if err := caller.Reach(ctx, func(m *member.Member) bool {
		return selects(options, &searchv1alpha1.Member{ObjectMeta: metav1.ObjectMeta{Name: m.Name, Labels: m.Spec().Labels}})
	}); err != nil {
		return nil, err
	}
	members, version := s.look()
	members = slices.DeleteFunc(members, func(m *searchv1alpha1.Member) bool { return !selects(options, m) })
	list := &searchv1alpha1.MemberList{
		ListMeta: metav1.ListMeta{ResourceVersion: strconv.FormatInt(version, 10)}, Items: make([]searchv1alpha1.Member, len(members)),
	}
	var counting sync.WaitGroup
	for i, m := range members {
		counting.Go(func() { list.Items[i] = *s.counted(ctx, caller, m) })
	}
	counting.Wait()
	return list, nil
}

func selects(options *internalversion.ListOptions, m *searchv1alpha1.Member) bool {
	return (options.LabelSelector == nil || options.LabelSelector.Matches(labels.Set(m.Labels))) &&
		(options.FieldSelector == nil || options.FieldSelector.Matches(fields.Set{"metadata.name": m.Name}))
}
