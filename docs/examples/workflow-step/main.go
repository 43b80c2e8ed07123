// This program is the worker for a CustomStep of the kind workflow. It deletes a machine from an inventory, and needs
// nothing of decom's code.
//
//	INVENTORY_URL=https://cmdb.example/machines TEMPORAL_ADDRESS=temporal.example:7233 go run .
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// Request has the fields of decom's request that this step needs.
type Request struct {
	IdempotencyKey string `json:"idempotencyKey"`
	Machine        struct {
		UID string `json:"uid"`
	} `json:"machine"`
}

// RemoveFromInventory is the workflow. The step is done when it completes, and has failed if it returns an error.
func RemoveFromInventory(ctx workflow.Context, request Request) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 10 * time.Second,
		RetryPolicy:         &temporal.RetryPolicy{MaximumInterval: 5 * time.Second},
	})
	return workflow.ExecuteActivity(ctx, DeleteEntry, request).Get(ctx, nil)
}

// DeleteEntry may run more than once, so an entry that is gone already counts as deleted.
func DeleteEntry(ctx context.Context, request Request) error {
	entry := os.Getenv("INVENTORY_URL") + "/" + url.PathEscape(request.Machine.UID)
	call, err := http.NewRequestWithContext(ctx, http.MethodDelete, entry, nil)
	if err != nil {
		return err
	}
	call.Header.Set("Idempotency-Key", request.IdempotencyKey)
	reply, err := http.DefaultClient.Do(call)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	switch status := reply.StatusCode; {
	case status < http.StatusMultipleChoices || status == http.StatusNotFound:
		return nil
	case status < http.StatusInternalServerError:
		return temporal.NewNonRetryableApplicationError(fmt.Sprintf("the inventory refuses with %d", status), "Refused", nil)
	default:
		return fmt.Errorf("the inventory answers %d", status)
	}
}

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return err
	}
	c, err := client.Dial(options)
	if err != nil {
		return err
	}
	defer c.Close()
	w := worker.New(c, "inventory", worker.Options{})
	w.RegisterWorkflow(RemoveFromInventory)
	w.RegisterActivity(DeleteEntry)
	return w.Run(worker.InterruptCh())
}
