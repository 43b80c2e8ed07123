package gardener

import (
	"context"
	"crypto/rand"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/lab/stackit"
)

// Project is a STACKIT project with one network, whose credentials are in a shoot's namespace.
type Project struct {
	stackit.Account
	Network string

	shoot    *Shoot
	userData string
}

// NewProject creates a project. Its key and its machines' user data are added to the lab's Secrets.
// The name must be unique in the seed.
func (s *Shoot) NewProject(ctx context.Context, name string) (*Project, error) {
	account, err := s.seed.Cloud.AddAccount(name)
	if err != nil {
		return nil, err
	}
	userData := "#cloud-config " + rand.Text()
	s.seed.lab.KeepSecret(userData)
	s.seed.lab.KeepSecret(account.Key)
	s.seed.lab.KeepKey([]byte(account.PrivateKey))
	p := &Project{Account: account, shoot: s, userData: userData}
	p.Network = s.seed.Cloud.AddNetwork(stackit.Network{Resource: p.Resource("nodes")}).ID
	for ref, data := range map[*corev1.SecretReference]map[string]string{
		p.secret("credentials"): {projectKey: account.Project, accountKey: account.Key},
		p.secret("user-data"):   {userDataKey: userData},
	} {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}, StringData: data}
		if err := s.seed.API.Client.Create(ctx, secret); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Resource places something with the given name in the project.
func (p *Project) Resource(name string) stackit.Resource {
	return stackit.Resource{Project: p.Project, Name: name}
}

// OpenStackMetadata is what the OpenStack provider put on the shoot's servers.
func (p *Project) OpenStackMetadata() map[string]string {
	return map[string]string{"kubernetes.io-cluster-" + p.shoot.Namespace: "1", "kubernetes.io-role-node": "1"}
}

func (p *Project) secret(purpose string) *corev1.SecretReference {
	return &corev1.SecretReference{Namespace: p.shoot.Namespace, Name: p.Name + "-" + purpose}
}
