package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"golang.org/x/net/http2"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	certutil "k8s.io/client-go/util/cert"
)

// The secure port's server repeats settings that k8s.io/apiserver keeps to itself. If this fails after an upgrade, bring
// newSecureServer and newHTTP2Server in line with its SecureServingInfo.Serve.
func TestReplicasServeAsTheGenericServerDoes(t *testing.T) {
	certPEM, keyPEM, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	cert, err := dynamiccertificates.NewStaticCertKeyContent("serving", certPEM, keyPEM)
	if err != nil {
		t.Fatal(err)
	}
	clientCA, err := dynamiccertificates.NewStaticCAContent("clients", certPEM)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)

	for name, info := range map[string]genericserver.SecureServingInfo{
		"defaults":    {},
		"a client CA": {ClientCA: clientCA},
		"HTTP/1 only": {DisableHTTP2: true},
		"TLS 1.3":     {MinTLSVersion: tls.VersionTLS13},
		"tuned": {
			HTTP2MaxStreamsPerConnection: 1000,
			CipherSuites:                 []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256},
			CurvePreferences:             []tls.CurveID{tls.CurveP384},
		},
	} {
		t.Run(name, func(t *testing.T) {
			info.Cert = cert
			generic, replica := serveGenerically(t, info), serveAsReplica(t, info)
			for _, version := range []uint16{tls.VersionTLS10, tls.VersionTLS11, tls.VersionTLS12, tls.VersionTLS13} {
				for _, protocols := range [][]string{{"h2", "http/1.1"}, {"http/1.1", "h2"}, {"http/1.1"}, nil} {
					client := &tls.Config{RootCAs: roots, MinVersion: version, MaxVersion: version, NextProtos: protocols}
					want, wantErr := greetingOf(generic, client)
					got, gotErr := greetingOf(replica, client)
					if version == tls.VersionTLS13 && wantErr != nil {
						t.Fatalf("the generic server cannot be reached: %v", wantErr)
					}
					if got != want || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
						t.Errorf("%s with ALPN %q:\n   a replica: %+v, %v\nthe generic: %+v, %v", tls.VersionName(version), protocols, got, gotErr, want, wantErr)
					}
				}
			}
		})
	}
}

func listenOnLoopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func serveGenerically(t *testing.T, info genericserver.SecureServingInfo) (address string) {
	info.Listener = listenOnLoopback(t)
	stopped, _, err := info.Serve(http.NotFoundHandler(), time.Second, t.Context().Done())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { <-stopped })
	return info.Listener.Addr().String()
}

// serveAsReplica joins the two servers without an election, which would add nothing to a connection's settings.
func serveAsReplica(t *testing.T, info genericserver.SecureServingInfo) (address string) {
	server, certificates := newSecureServer(&info, http.NotFoundHandler())
	if err := certificates.RunOnce(); err != nil {
		t.Fatal(err)
	}
	if err := http2.ConfigureServer(server, newHTTP2Server(&info)); err != nil {
		t.Fatal(err)
	}
	listener := listenOnLoopback(t)
	go func() { _ = server.Serve(tls.NewListener(listener, server.TLSConfig)) }() // it ends with Close
	t.Cleanup(func() { server.Close() })
	return listener.Addr().String()
}

// greeting is what a client learns of a server before its first request.
type greeting struct {
	Cipher, Curve, Protocol, CertificateRequest, Settings string
	// Window is how much the server adds to the window of an HTTP/2 connection.
	Window uint32
}

func greetingOf(address string, config *tls.Config) (g greeting, err error) {
	config = config.Clone()
	config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		g.CertificateRequest = fmt.Sprintf("from %q", request.AcceptableCAs)
		return &tls.Certificate{}, nil
	}
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return g, err
	}
	defer conn.Close()
	state := conn.ConnectionState()
	g.Cipher, g.Curve, g.Protocol = tls.CipherSuiteName(state.CipherSuite), state.CurveID.String(), state.NegotiatedProtocol
	if g.Protocol != http2.NextProtoTLS {
		return g, nil
	}

	// The answer to a ping comes after all that the server sends unasked.
	frames := http2.NewFramer(conn, conn)
	_, err = io.WriteString(conn, http2.ClientPreface)
	err = errors.Join(err, conn.SetDeadline(time.Now().Add(time.Minute)), frames.WriteSettings(), frames.WritePing(false, [8]byte{}))
	for err == nil {
		var frame http2.Frame
		frame, err = frames.ReadFrame()
		switch frame := frame.(type) {
		case *http2.SettingsFrame:
			for i := range frame.NumSettings() {
				g.Settings += frame.Setting(i).String()
			}
		case *http2.WindowUpdateFrame:
			g.Window += frame.Increment
		case *http2.PingFrame:
			return g, nil
		}
	}
	return g, err
}
