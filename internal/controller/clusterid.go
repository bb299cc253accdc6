package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// IDProperty names the ClusterProperty that has a cluster's ID.
const IDProperty = "cluster.clusterset.k8s.io"

const (
	readIDTimeout  = 6 * time.Second
	retryReadingID = 2 * time.Second
)

// ClusterID returns the ID that the flag and the cluster's ClusterProperty agree on. It waits for an API server that is down.
func ClusterID(ctx context.Context, cluster *kube.Client, flag string, log logs.Logger) (string, error) {
	trouble := log.Trouble("Waiting to read the ClusterProperty " + IDProperty)
	property, err := readIDProperty(ctx, cluster)
	for err != nil && !apierrors.IsForbidden(err) {
		trouble(kube.Cause(err))
		if !run.Sleep(ctx, retryReadingID) {
			return "", ctx.Err()
		}
		property, err = readIDProperty(ctx, cluster)
	}
	flag = strings.ToLower(flag)
	switch {
	case err != nil && flag == "":
		return "", fmt.Errorf("pass --cluster-id, or grant get on clusterproperties.about.k8s.io: %w", err)
	case err != nil:
		log.Warningf("Not checking --cluster-id against the ClusterProperty %s: %v", IDProperty, err)
	case flag == "" && property == "":
		return "", errors.New("the cluster has no ID: pass --cluster-id, or create the ClusterProperty " + IDProperty)
	case flag != "" && property != "" && flag != property:
		return "", fmt.Errorf("--cluster-id is %q, and the ClusterProperty %s says %q: make them the same", flag, IDProperty, property)
	}
	id := cmp.Or(flag, property)
	return id, hub.CheckMemberID(id)
}

// readIDProperty returns "" if there is none.
func readIDProperty(ctx context.Context, cluster *kube.Client) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, readIDTimeout)
	defer cancel()
	for _, version := range []string{"v1beta1", "v1alpha1"} {
		body, err := cluster.Discovery().RESTClient().Get().AbsPath("/apis/about.k8s.io", version, "clusterproperties", IDProperty).DoRaw(ctx)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return "", err
		}
		var property struct{ Spec struct{ Value string } }
		err = json.Unmarshal(body, &property)
		return strings.ToLower(property.Spec.Value), err
	}
	return "", nil
}
