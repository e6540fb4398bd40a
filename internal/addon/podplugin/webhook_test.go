package podplugin

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"fleetlens.io/fleetlens/internal/config"
	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
)

// oneSecret is a namespace that starts without the Secret, and whose watches show nothing.
type oneSecret struct {
	coreclient.SecretInterface
	stored *corev1.Secret
}

func (s *oneSecret) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	if s.stored == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name)
	}
	return s.stored.DeepCopy(), nil
}

func (s *oneSecret) Create(_ context.Context, secret *corev1.Secret, _ metav1.CreateOptions) (*corev1.Secret, error) {
	s.stored = secret.DeepCopy()
	return secret, nil
}

func (s *oneSecret) Watch(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
	stream := watch.NewFake()
	context.AfterFunc(ctx, stream.Stop)
	return stream, nil
}

// The bubble also fails the test if a term leaves a goroutine behind.
func TestAProcessThatLeadsAgainUsesTheKeysOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secrets := &oneSecret{}
		w := &Webhook{
			fleet: fleet.Privilege(fleet.New(fleet.Options{})), url: must(url.Parse("https://fleet.example")), secrets: secrets,
			plugins: func(c *cluster) map[string]Plugin { return builtin(c, PortRange{1, 1}) },
		}
		w.fleet.(fleet.Privileged).Configure(t.Context(), config.Fleet{Members: []member.Spec{absentMember()}})
		expect := func(token string, want int) {
			t.Helper()
			reply := httptest.NewRecorder()
			w.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/m1/"+token, strings.NewReader(`{"request":{}}`)))
			if reply.Code != want {
				t.Errorf("got %d %s, want %d", reply.Code, reply.Body, want)
			}
		}
		old := "none"
		for _, salt := range []string{"first", "second"} {
			term, end := context.WithCancel(t.Context())
			go w.Lead(term)
			synctest.Wait()
			token := keys(secrets.stored.Data).token("m1", "")
			expect(token, http.StatusOK)
			expect(old, http.StatusForbidden)
			end()
			synctest.Wait()
			expect(token, http.StatusServiceUnavailable)
			old, secrets.stored.Data[keySalt+"m1"] = token, []byte(salt)
		}
	})
}
