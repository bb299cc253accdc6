package install

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/clusterset/clusterset/internal/kube"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// listCustom lists another project's custom resource in every namespace, into a type that has just the fields that we read.
// The list is empty if the cluster lacks that CRD.
func listCustom[T any](ctx context.Context, cluster *kube.Client, apiVersion, resource string) ([]T, error) {
	var list struct{ Items []T }
	body, err := cluster.Discovery().RESTClient().Get().AbsPath("/apis", apiVersion, resource).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("listing %s: %w", resource, err)
	}
	return list.Items, nil
}
