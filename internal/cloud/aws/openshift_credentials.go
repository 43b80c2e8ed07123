package aws

import (
	"context"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const (
	machineAPISecret = "aws-cloud-credentials"
	// decomSecret replaces a Machine's own Secret, whose policy the cluster keeps too narrow for decom.
	decomSecret = "decom-aws-credentials"

	fileKey        = "credentials"
	accessKeyIDKey = "aws_access_key_id"
	secretKey      = "aws_secret_access_key"
	// podIdentityKey, in decomSecret alone, asks for the credentials of decom's own process.
	podIdentityKey = "pod_identity"
)

func (p *OpenShiftProvider) logIn(ctx context.Context, ref teardown.ObjectRef, region string) (link, error) {
	own := kube.SecretRef(ref.Namespace, decomSecret)
	switch err := p.shared.management.Get(ctx, client.ObjectKey{Namespace: own.Namespace, Name: own.Name}, &corev1.Secret{}); {
	case err == nil:
		ref = own
	case !apierrors.IsNotFound(err):
		return link{}, kube.Failed("reading "+own.String(), err)
	}
	secret, err := kube.GetSecret(ctx, p.shared.management, ref, "restore it, or create "+own.String())
	if err != nil {
		return link{}, err
	}
	base, err := p.shared.baseConfig(ctx, region)
	if err != nil {
		return link{}, err
	}
	var keys sdk.Credentials
	if ref == own && secret.Optional(podIdentityKey) == "true" {
		keys, err = ownKeys(ctx, base, own)
	} else {
		keys, err = keysIn(secret)
	}
	if err != nil {
		return link{}, err
	}
	return p.shared.newLink(base, identity{ref: ref}, keys), nil
}

// keysIn prefers the shared-credentials file, as the Machine API does.
func keysIn(secret kube.Secret) (keys sdk.Credentials, err error) {
	if file := secret.Optional(fileKey); file != "" {
		if keys = defaultProfile(file); !keys.HasKeys() {
			return keys, secret.Invalid(fileKey, "has no static keys in its default profile, and decom lets no Secret name a token file or a program",
				"give decom's Pod a role, and create Secret "+decomSecret+" beside it with "+podIdentityKey+"=true; or put keys there")
		}
		return keys, nil
	}
	if keys.AccessKeyID, err = secret.Required(accessKeyIDKey); err != nil {
		return keys, err
	}
	keys.SecretAccessKey, err = secret.Required(secretKey)
	return keys, err
}

// defaultProfile reads only static keys. The SDK's parser wants a file on disk, and obeys credential_process.
func defaultProfile(file string) (keys sdk.Credentials) {
	fields := map[string]*string{accessKeyIDKey: &keys.AccessKeyID, secretKey: &keys.SecretAccessKey, "aws_session_token": &keys.SessionToken}
	profile := ""
	for line := range strings.Lines(file) {
		if header, isHeader := strings.CutPrefix(strings.TrimSpace(line), "["); isHeader {
			profile, _, _ = strings.Cut(header, "]")
			continue
		}
		key, value, _ := strings.Cut(line, "=")
		// No key has a space in it, so what follows one is a comment.
		if field, words := fields[strings.ToLower(strings.TrimSpace(key))], strings.Fields(value); field != nil && len(words) > 0 && strings.TrimSpace(profile) == "default" {
			*field = strings.Trim(words[0], `"'`)
		}
	}
	return keys
}
