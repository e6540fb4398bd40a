package cli

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/transport"

	"fleetlens.io/fleetlens/internal/server/impersonation"
	"fleetlens.io/fleetlens/internal/ui"
)

const (
	issuerFlag           = "oidc-issuer-url"
	clientSecretVariable = "FLEETLENS_OIDC_CLIENT_SECRET"
	discoveryPath        = "/.well-known/openid-configuration"
)

// ownParameters are those of a sign-in that its security depends on, or that have flags of their own.
var ownParameters = []string{"client_id", "code_challenge", "code_challenge_method", "nonce", "redirect_uri", "response_mode", "response_type", "scope", "state"}

// teamFlags are the flags of a dashboard that people sign in to.
type teamFlags struct {
	flags   *pflag.FlagSet
	options ui.TeamOptions

	bindAddress             net.IP
	url, secretFile, caFile string
	parameters, claims      []string
}

func (t *teamFlags) addFlags(to *pflag.FlagSet) {
	t.flags = pflag.NewFlagSet("", pflag.ContinueOnError)
	fs, o := t.flags, &t.options.SignIn
	fs.StringVar(&o.IssuerURL, issuerFlag, "", "Serve a team, whose people sign in at this OpenID provider.")
	fs.StringVar(&o.ClientID, "oidc-client-id", "", "The dashboard's client ID at the provider.")
	fs.StringVar(&t.secretFile, "oidc-client-secret-file", "", "A file with the client secret. The default is the value of $"+clientSecretVariable+".")
	fs.StringVar(&t.caFile, "oidc-ca-file", "", "The authorities that verify the provider, in place of the system's.")
	fs.StringSliceVar(&o.Scopes, "oidc-scopes", nil, "What to ask for beside openid. The default is email and profile, with groups and offline_access if the provider lists them.")
	fs.StringArrayVar(&t.parameters, "oidc-auth-param", nil, "NAME=VALUE to add to the request that starts a sign-in, such as prompt=consent. It can be repeated.")
	fs.StringArrayVar(&t.claims, "oidc-required-claim", nil, "NAME=VALUE that an ID token must have. It can be repeated.")
	fs.BoolVar(&o.EndSession, "oidc-end-session", true, "Sign people out at the provider too, if it offers that.")
	fs.BoolVar(&o.Impersonate, "impersonate", false, "Have the Fleetlens server act as each person, for a host that does not accept the provider's tokens.")
	fs.StringVar(&o.UsernameClaim, "oidc-username-claim", "email", "The claim that names a person.")
	fs.StringVar(&o.GroupsClaim, "oidc-groups-claim", "groups", "With --impersonate, the claim that has a person's groups. Empty means no groups.")
	fs.StringVar(&o.UsernamePrefix, "oidc-username-prefix", "oidc:", "With --impersonate, what goes before a person's name.")
	fs.StringVar(&o.GroupsPrefix, "oidc-groups-prefix", "oidc:", "With --impersonate, what goes before each group.")
	fs.StringVar(&t.url, "url", "", "Where a team's browsers reach the dashboard, such as https://fleet.example.com.")
	fs.StringVar(&t.options.SessionNamespace, "session-namespace", "", "A namespace of the host that holds the team's sessions, and nothing else.")
	fs.DurationVar(&o.Lifetime, "session-lifetime", 12*time.Hour, "How long after a sign-in a person must sign in again.")
	fs.DurationVar(&t.options.ShutdownDelay, "shutdown-delay-duration", 0, "How long a team's dashboard goes on serving after a signal to stop.")
	to.AddFlagSet(fs)
	to.IPVar(&t.bindAddress, "bind-address", net.IPv4(127, 0, 0, 1), "The address to listen on. Any other needs --"+issuerFlag+".")
}

// checkUnused refuses the team's flags in a dashboard that has no sign-in, and so acts with its own credentials.
func (t *teamFlags) checkUnused() (err error) {
	if !t.bindAddress.Equal(net.IPv4(127, 0, 0, 1)) {
		return fmt.Errorf("without sign-in the dashboard acts as you, so it listens only on 127.0.0.1: --bind-address needs --%s", issuerFlag)
	}
	t.flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed && err == nil {
			err = fmt.Errorf("--%s is for a team's dashboard, and needs --%s", f.Name, issuerFlag)
		}
	})
	return err
}

// run serves the team. It never falls back on the kubeconfig's contexts, where everyone would be the kubeconfig's user.
func (t *teamFlags) run(cmd *cobra.Command, c *client, d *dashboard) error {
	for _, name := range []string{"contexts", "config"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("a team's dashboard shows the fleet of a host, so --%s does not go with --%s", name, issuerFlag)
		}
	}
	if err := t.checkPresent(); err != nil {
		return err
	}
	if err := errors.Join(t.checkSignIn(), t.checkPlace(d.scope), t.checkPrefixes()); err != nil {
		return err
	}
	if err := errors.Join(t.readSecret(), t.readAuthorities()); err != nil {
		return err
	}
	root, _, err := c.root()
	if err != nil {
		return err
	}
	t.options.Host, t.options.Scope, t.options.Address = root, d.scope, net.JoinHostPort(t.bindAddress.String(), strconv.Itoa(d.port))
	return ui.RunForTeam(cmd.Context(), t.options)
}

// checkPresent names all the flags that are missing at once, so that nobody finds them one start at a time.
func (t *teamFlags) checkPresent() error {
	var missing []error
	for _, needed := range []struct{ value, complaint string }{
		{t.options.SignIn.IssuerURL, "--" + issuerFlag + " must be a URL, and is empty"},
		{t.options.SignIn.ClientID, "--oidc-client-id is missing"},
		{t.secretFile + os.Getenv(clientSecretVariable), "the client secret is missing: put it in --oidc-client-secret-file, or in $" + clientSecretVariable},
		{t.url, "--url is missing: say where browsers reach the dashboard, such as https://fleet.example.com, or http://127.0.0.1:7410 for a trial"},
		{t.options.SessionNamespace, "--session-namespace must name a namespace of the host, for the sessions alone"},
	} {
		if needed.value == "" {
			missing = append(missing, errors.New(needed.complaint))
		}
	}
	return errors.Join(missing...)
}

func (t *teamFlags) checkSignIn() (err error) {
	o := &t.options.SignIn
	if _, err := secureURL(issuerFlag, o.IssuerURL); err != nil {
		return err
	}
	switch {
	case strings.HasSuffix(o.IssuerURL, discoveryPath):
		return fmt.Errorf("--%s takes the issuer itself: leave %s out", issuerFlag, discoveryPath)
	case o.UsernameClaim == "":
		return errors.New("--oidc-username-claim is empty")
	case o.Lifetime < time.Second || o.Lifetime > 30*24*time.Hour:
		return errors.New("--session-lifetime must be between 1s and 720h")
	}
	if o.RequiredClaims, err = pairsOf("oidc-required-claim", t.claims); err != nil {
		return err
	}
	o.AuthParameters, err = pairsOf("oidc-auth-param", t.parameters)
	for name := range o.AuthParameters {
		if slices.Contains(ownParameters, name) {
			return fmt.Errorf("--oidc-auth-param cannot set %s, which the dashboard sets itself", name)
		}
	}
	return err
}

func (t *teamFlags) checkPlace(scope string) error {
	u, err := secureURL("url", t.url)
	switch {
	case err != nil:
		return err
	case u.Path != "" && u.Path != "/":
		return errors.New("--url cannot have a path: the dashboard needs a host name of its own")
	case u.Scheme == "http" && !t.bindAddress.IsLoopback():
		return errors.New("with a --bind-address beyond loopback, --url must start with https://")
	case len(validation.IsDNS1123Label(t.options.SessionNamespace)) > 0:
		return fmt.Errorf("--session-namespace %q is not the name of a namespace", t.options.SessionNamespace)
	case scope != "" && len(validation.IsDNS1123Label(scope)) > 0:
		return fmt.Errorf("--scope %q is not the name of a scope", scope)
	}
	// This is how a browser writes it in Host and Origin.
	usualPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	t.options.URL = &url.URL{Scheme: u.Scheme, Host: strings.TrimSuffix(strings.ToLower(u.Host), usualPort)}
	return nil
}

func (t *teamFlags) checkPrefixes() error {
	for _, name := range []string{"oidc-username-prefix", "oidc-groups-prefix", "oidc-groups-claim"} {
		flag := t.flags.Lookup(name)
		if flag.Changed && !t.options.SignIn.Impersonate {
			return fmt.Errorf("--%s needs --impersonate: without it, the host reads each person's token by its own settings", name)
		}
		if strings.HasSuffix(name, "-prefix") {
			if err := impersonation.CheckPrefix(flag.Value.String()); err != nil {
				return fmt.Errorf("--%s: %w", name, err)
			}
		}
	}
	return nil
}

// readSecret takes the secret from no flag, since everyone on a machine can read a command line.
func (t *teamFlags) readSecret() error {
	secret := os.Getenv(clientSecretVariable)
	if t.secretFile != "" {
		content, err := os.ReadFile(t.secretFile)
		if err != nil {
			return fmt.Errorf("--oidc-client-secret-file: %w", err)
		}
		secret = string(content)
	}
	// Editors add a line's end, and some on Windows a byte order mark.
	secret = strings.TrimSpace(strings.TrimPrefix(secret, "\ufeff"))
	switch {
	case secret == "":
		return errors.New("the client secret is empty")
	case !utf8.ValidString(secret) || strings.ContainsFunc(secret, unicode.IsControl):
		return errors.New("the client secret must be one line of UTF-8 text, and has several lines or another encoding, such as UTF-16")
	}
	t.options.SignIn.ClientSecret = secret
	return nil
}

func (t *teamFlags) readAuthorities() (err error) {
	if t.options.SignIn.Transport, err = transport.New(&transport.Config{TLS: transport.TLSConfig{CAFile: t.caFile}}); err != nil {
		return fmt.Errorf("--oidc-ca-file: %w", err)
	}
	return nil
}

// secureURL reads a flag's URL, over which cookies or tokens will travel.
func secureURL(flag, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "?#") {
		return nil, fmt.Errorf("--%s must be a URL such as https://name.example.com, with no user, query or fragment", flag)
	}
	isLoopback := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	if u.Scheme != "https" && (u.Scheme != "http" || !isLoopback) {
		return nil, fmt.Errorf("--%s must start with https://, unless it is on loopback", flag)
	}
	return u, nil
}

func pairsOf(flag string, texts []string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, text := range texts {
		name, value, _ := strings.Cut(text, "=")
		if _, isRepeated := pairs[name]; name == "" || value == "" || isRepeated {
			return nil, fmt.Errorf("--%s takes NAME=VALUE, once for each name, and got %q", flag, text)
		}
		pairs[name] = value
	}
	return pairs, nil
}
