package ui

import (
	"crypto/rand"
	"embed"
	"html"
	"io/fs"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	//go:embed dist
	embedded embed.FS
	dist, _  = fs.Sub(embedded, "dist") // fails only for an invalid name

	//go:embed dist/index.html
	index string
)

// The nonce is for the style sheets that the editor and the terminal write. Trusted types without a policy mean
// that no script can turn a string into markup.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{{nonce}}'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// page serves the one page under every view's URL. It holds nothing of the fleet but the scope's name, and says how a
// browser signs in: by "link" or by "provider".
func page(scope, signIn string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			refuse(w, http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "a page can only be read")
			return
		}
		fill := strings.NewReplacer("{{nonce}}", rand.Text(), "{{scope}}", html.EscapeString(scope), "{{signIn}}", signIn)
		w.Header().Set("Content-Security-Policy", fill.Replace(pagePolicy))
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = fill.WriteString(w, index)
	}
}
