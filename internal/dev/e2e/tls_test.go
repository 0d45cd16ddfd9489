package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// certificate is one for 127.0.0.1 that is its own authority.
type certificate struct {
	tls.Certificate
	pool      *x509.CertPool
	cert, key string
}

func newCertificate(t *testing.T, name string) certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	c := certificate{
		Certificate: tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, pool: x509.NewCertPool(),
		cert: harness.File(t, name+".crt", string(text)),
		key:  harness.File(t, name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))),
	}
	require.True(t, c.pool.AppendCertsFromPEM(text))
	return c
}

func TestClickHouseOverTLS(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	server, client, stranger := newCertificate(t, "server"), newCertificate(t, "client"), newCertificate(t, "stranger")
	plain := testenv.NewRelay(t, db.DialContext, &tls.Config{Certificates: []tls.Certificate{server.Certificate}})
	mutual := testenv.NewRelay(t, db.DialContext, &tls.Config{
		Certificates: []tls.Certificate{server.Certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: client.pool,
	})

	collector := db.serve(mutual, "--role", "collector", "--clickhouse-ca", server.cert,
		"--clickhouse-cert", client.cert, "--clickhouse-key", client.key)
	detector := db.serve(plain, "--role", "detector", "--clickhouse-ca", server.cert)
	collector.Send(canaryCall("support", "decoy").seq())
	harness.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, []string{"canary"}, detectorsOf(detector.Alerts(c))) })

	for want, flags := range map[string][]string{
		"--clickhouse-ca":   {"--clickhouse-ca", stranger.cert},
		"--clickhouse-cert": {"--clickhouse-ca", server.cert, "--clickhouse-cert", stranger.cert, "--clickhouse-key", stranger.key},
		"absent.pem":        {"--clickhouse-ca", "absent.pem"},
	} {
		// Even a collector, which waits for a server that is down, stops at a mistake.
		assertRefused(t, db.start(mutual, append(flags, "--role", "collector")...).Wait(), want)
	}
}
