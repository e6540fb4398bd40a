package signin

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
)

// keys come from the client secret, which all replicas share, and from a text that only one browser holds. So whoever
// reads a session's Secret cannot open it, and whoever writes one cannot make a session.
type keys struct {
	secret, purpose string
}

func (k keys) derive(use, text string) []byte {
	mac := hmac.New(sha256.New, []byte(k.secret))
	fmt.Fprintf(mac, "%q %q %q", k.purpose, use, text)
	return mac.Sum(nil)
}

// newCookie returns a random text with a signature, so that one which was made up costs the host no request.
func (k keys) newCookie() string {
	return k.sign(rand.Text())
}

func (k keys) sign(text string) string {
	return text + "." + hex.EncodeToString(k.derive("signature", text)[:16])
}

func (k keys) isSigned(cookie string) bool {
	text, _, _ := strings.Cut(cookie, ".")
	return hmac.Equal([]byte(cookie), []byte(k.sign(text)))
}

func (k keys) cipher(use, text string) cipher.AEAD {
	// Neither fails with a key of 32 bytes.
	block, _ := aes.NewCipher(k.derive(use, text))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (k keys) seal(use, text string, value any) ([]byte, error) {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false) // each & of a path would take six bytes of a cookie
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return k.cipher(use, text).Seal(nil, nil, plain.Bytes(), nil), nil
}

func (k keys) open(use, text string, sealed []byte, value any) error {
	plain, err := k.cipher(use, text).Open(nil, nil, sealed, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(plain, value)
}

// digest returns a short name for a text, which does not give the text away.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:20])
}
