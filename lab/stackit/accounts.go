package stackit

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"
)

// TokenPath is where a service account's signed assertion is traded for a token.
const TokenPath = "/token"

// TokenPrefix is the JWT header that every access token starts with, so one search finds any of them.
const TokenPrefix = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9."

const (
	audience      = "https://service-account.lab.invalid"
	bearerGrant   = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	tokenLifetime = time.Hour
)

// Account is a project with one service account.
type Account struct {
	Name, Project string
	// Key is the service account's key file, which holds PrivateKey.
	Key, PrivateKey string
}

type account struct {
	Account
	keyID, email string
	publicKey    *rsa.PublicKey
	tokens       []string
}

// AddAccount creates a project and its service account.
func (c *Cloud) AddAccount(name string) (Account, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return Account{}, err
	}
	private := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	a := &account{keyID: uuid.NewString(), email: name + "@lab.invalid", publicKey: &key.PublicKey}
	file, err := json.Marshal(object{
		"id": a.keyID, "active": true, "createdAt": time.Now().UTC(), "keyAlgorithm": "RSA_2048", "keyOrigin": "GENERATED", "keyType": "USER_MANAGED",
		"credentials": object{"kid": a.keyID, "iss": a.email, "sub": uuid.NewString(), "aud": audience, "privateKey": private},
	})
	if err != nil {
		return Account{}, err
	}
	a.Account = Account{Name: name, Project: uuid.NewString(), Key: string(file), PrivateKey: private}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.accounts = append(c.accounts, a)
	return a.Account, nil
}

// Tokens returns every access token given out so far.
func (c *Cloud) Tokens() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var tokens []string
	for _, a := range c.accounts {
		tokens = append(tokens, a.tokens...)
	}
	return tokens
}

// caller returns the account whose assertion or token the request carries, or nil.
func (c *Cloud) caller(r *http.Request) *account {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.URL.Path != TokenPath {
		token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		return find(c.accounts, func(a *account) bool { return isBearer && slices.Contains(a.tokens, token) })
	}
	var signer *account
	assertion, err := jwt.Parse(r.PostForm.Get("assertion"), func(token *jwt.Token) (any, error) {
		signer = find(c.accounts, func(a *account) bool { return token.Header["kid"] == a.keyID })
		if signer == nil {
			return nil, errors.New("unknown key")
		}
		return signer.publicKey, nil
	}, jwt.WithValidMethods([]string{jwt.SigningMethodRS512.Alg()}), jwt.WithAudience(audience), jwt.WithExpirationRequired())
	if err != nil || r.PostForm.Get("grant_type") != bearerGrant {
		return nil
	}
	if issuer, _ := assertion.Claims.GetIssuer(); issuer != signer.email {
		return nil
	}
	return signer
}

// NewToken gives out an access token without an assertion, for a person's curl.
func (c *Cloud) NewToken(owner Account) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.newToken(find(c.accounts, func(a *account) bool { return a.Project == owner.Project }))
}

func (c *Cloud) newToken(a *account) (string, error) {
	claims := jwt.RegisteredClaims{ID: uuid.NewString(), Subject: a.email, ExpiresAt: jwt.NewNumericDate(time.Now().Add(tokenLifetime))}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(c.tokenKey)
	if err != nil {
		return "", err
	}
	a.tokens = append(a.tokens, token)
	return token, nil
}

func (c *Cloud) issueToken(a *account) reply {
	token, err := c.newToken(a)
	if err != nil {
		return refusal(http.StatusInternalServerError, err.Error())
	}
	return reply{http.StatusOK, object{"access_token": token, "token_type": "Bearer", "expires_in": int(tokenLifetime.Seconds())}}
}
