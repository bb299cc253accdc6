package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
)

// ClusterID returns the member's ID, from the --cluster-id flag or the cluster's ClusterProperty. It fails if both are set and they
// differ. While the API server is down, it waits.
func ClusterID(ctx context.Context, cluster *kube.Client, flag string, log logs.Logger) (string, error) {
	property, err := cluster.AwaitID(ctx, log.Trouble("Waiting to read the ClusterProperty "+kube.IDProperty))
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	flag = strings.ToLower(flag)
	switch {
	case err != nil && flag == "":
		return "", fmt.Errorf("pass --cluster-id, or grant get on clusterproperties.about.k8s.io: %w", err)
	case err != nil:
		log.Warningf("Not checking --cluster-id against the ClusterProperty %s: %v", kube.IDProperty, err)
	case flag == "" && property == "":
		return "", errors.New("the cluster has no ID: pass --cluster-id, or create the ClusterProperty " + kube.IDProperty)
	case flag != "" && property != "" && flag != property:
		return "", fmt.Errorf("--cluster-id is %q, and the ClusterProperty %s says %q: make them the same", flag, kube.IDProperty, property)
	}
	id := cmp.Or(flag, property)
	return id, CheckMemberID(id)
}
