package lab

import (
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/decom/decom/lab/cloudstack"
)

// Secrets returns strings that no history or log may contain: every key, token and password that the lab has
// made, each also in base64, as a printed Secret would show it, and those that AWS gave out for roles.
func (l *Lab) Secrets() []string {
	var assumed []string
	for _, key := range l.AWS.Keys() {
		if key.Role != "" {
			assumed = append(assumed, key.ID, key.Secret, key.Token)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Concat(l.secrets, assumed)
}

// NewAccount creates a CloudStack user account whose keys Lab.Secrets lists.
func (l *Lab) NewAccount(name string) cloudstack.Account {
	account := l.Cloud.AddAccount(cloudstack.Account{Name: l.unique(name)})
	l.keepSecret(account.Key, account.Key)
	l.keepSecret(account.Secret, account.Secret)
	return account
}

// NewSecret returns a random text that Lab.Secrets lists.
func (l *Lab) NewSecret() string {
	secret := rand.Text()
	l.keepSecret(secret, secret)
	return secret
}

// keepKey remembers a private key by its first line of data, which holds the private part and survives any escaping of newlines.
func (l *Lab) keepKey(keyPEM []byte) {
	l.keepSecret(strings.Split(string(keyPEM), "\n")[1], string(keyPEM))
}

func (l *Lab) keepSecret(fragment, whole string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Whole groups of three bytes encode the same whatever follows them, such as a pasted newline.
	l.secrets = append(l.secrets, fragment, base64.StdEncoding.EncodeToString([]byte(whole[:len(whole)/3*3])))
}
