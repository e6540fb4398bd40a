package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauthenticationv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"sigs.k8s.io/yaml"
)

const maxOutput = 1 << 20

// credential is what a plugin gives. expires is zero if it does not say.
type credential struct {
	token   string
	expires time.Time
}

// run runs the plugin once, and kills it when ctx ends. Nothing that the plugin prints is logged or quoted, since any
// of it may be a credential. client-go's runner does both, and never ends a plugin that hangs.
func (p Provider) run(ctx context.Context, cluster *clientauthenticationv1.Cluster) (credential, error) {
	// v1beta1 has the same fields.
	kind := metav1.TypeMeta{APIVersion: p.ExecConfig.APIVersion, Kind: "ExecCredential"}
	info, err := json.Marshal(clientauthenticationv1.ExecCredential{TypeMeta: kind, Spec: clientauthenticationv1.ExecCredentialSpec{Cluster: cluster}})
	if err != nil {
		return credential{}, err
	}
	var stdout output
	cmd := exec.CommandContext(ctx, p.ExecConfig.Command, p.ExecConfig.Args...)
	cmd.Env, cmd.Stdout = os.Environ(), &stdout
	cmd.WaitDelay = time.Second // a child of the plugin may keep its output open
	for _, variable := range p.ExecConfig.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	cmd.Env = append(cmd.Env, "KUBERNETES_EXEC_INFO="+string(info))
	if err := cmd.Run(); err != nil && ctx.Err() != nil {
		return credential{}, errors.New("it did not finish in time, and was killed")
	} else if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return credential{}, err
	}
	var reply clientauthenticationv1.ExecCredential
	switch err := yaml.Unmarshal(stdout.text, &reply); {
	case err != nil || reply.TypeMeta != kind || reply.Status == nil:
		return credential{}, fmt.Errorf("its output is not an ExecCredential of %s with a status", kind.APIVersion)
	case reply.Status.Token == "":
		return credential{}, errors.New("it gave no token, and a plugin's client certificate is not used")
	case strings.ContainsFunc(reply.Status.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return credential{}, errors.New("its token has white space or other than ASCII in it")
	case reply.Status.ExpirationTimestamp == nil:
		return credential{token: reply.Status.Token}, nil
	case !reply.Status.ExpirationTimestamp.After(time.Now()):
		return credential{}, errors.New("its token has expired")
	}
	return credential{token: reply.Status.Token, expires: reply.Status.ExpirationTimestamp.Time}, nil
}

// output keeps the first maxOutput bytes.
type output struct{ text []byte }

func (o *output) Write(p []byte) (int, error) {
	o.text = append(o.text, p[:min(len(p), maxOutput-len(o.text))]...)
	return len(p), nil
}
