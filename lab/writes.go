package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/proc"
)

// Writes is Traffic that creates a ConfigMap with each request.
type Writes struct {
	*Traffic
	cluster *Cluster

	mu           sync.Mutex
	acknowledged []string
}

// StartWrites sends a write through the balancer every interval, each on a new connection and none retried.
func (c *Cluster) StartWrites(interval time.Duration) *Writes {
	w := &Writes{cluster: c}
	w.Traffic = c.stream(interval, w.write)
	return w
}

// Lost names the writes that were acknowledged and that the cluster does not hold.
func (w *Writes) Lost(ctx context.Context) ([]string, error) {
	w.mu.Lock()
	acknowledged := slices.Clone(w.acknowledged)
	w.mu.Unlock()
	var list corev1.ConfigMapList
	err := proc.Await(ctx, "the list of writes", func(ctx context.Context) error {
		return w.cluster.Workload.Client.List(ctx, &list, client.InNamespace(metav1.NamespaceDefault))
	})
	if err != nil {
		return nil, err
	}
	held := map[string]bool{}
	for _, write := range list.Items {
		held[write.Name] = true
	}
	return slices.DeleteFunc(acknowledged, func(name string) bool { return held[name] }), nil
}

func (w *Writes) write(api *http.Client) error {
	c := w.cluster
	name := c.lab.unique("write")
	body, err := json.Marshal(corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(c.ctx, http.MethodPost, c.Balancer.URL()+"/api/v1/namespaces/default/configmaps", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := api.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		return fmt.Errorf("create ConfigMap %s: %s", name, response.Status)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.acknowledged = append(w.acknowledged, name)
	return nil
}
