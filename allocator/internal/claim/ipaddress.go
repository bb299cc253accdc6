package claim

import (
	"context"
	"net/netip"

	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/pool"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// API is the API servers' side of claims. Update and Delete fail unless the claim is as it was read.
type API interface {
	Create(ctx context.Context, claim ledger.Claim) (*ledger.Claim, error)
	Update(ctx context.Context, claim ledger.Claim) error
	Delete(ctx context.Context, claim ledger.Claim) error
	// Claims returns an informer on our claims, and on whatever else locks an address of the pool.
	Claims(within pool.Pool) kube.Informer[ledger.Claim]
	// ServiceRanges returns an informer on the ranges in which the imports' own cluster gives out ClusterIPs.
	ServiceRanges() kube.Informer[[]netip.Prefix]
}

// Client keeps claims as IPAddress objects.
type Client struct {
	// Cluster has the imports. Ledger has the claims, and is the same cluster or a hub.
	Cluster, Ledger *kube.Client
	// HubNamespace is "" without a hub.
	HubNamespace string
}

// Create implements API.
func (c Client) Create(ctx context.Context, claim ledger.Claim) (*ledger.Claim, error) {
	object, err := c.Ledger.NetworkingV1().IPAddresses().Create(ctx, claim.Object(c.HubNamespace), metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return ledger.ReadClaim(object, c.HubNamespace), nil
}

// Update implements API.
func (c Client) Update(ctx context.Context, claim ledger.Claim) error {
	_, err := c.Ledger.NetworkingV1().IPAddresses().Patch(ctx, claim.Addr.String(), types.MergePatchType, claim.Patch(), metav1.PatchOptions{})
	return err
}

// Delete implements API.
func (c Client) Delete(ctx context.Context, claim ledger.Claim) error {
	return c.Ledger.NetworkingV1().IPAddresses().Delete(ctx, claim.Addr.String(), kube.IfUnchanged(claim.UID, claim.Version))
}

// Claims implements API.
func (c Client) Claims(within pool.Pool) kube.Informer[ledger.Claim] {
	addresses := c.Ledger.IPAddresses("")
	if c.HubNamespace != "" {
		addresses = addresses.Restorable()
	}
	return kube.Inform(addresses, func(object *networkingv1.IPAddress) *ledger.Claim {
		claim := ledger.ReadClaim(object, c.HubNamespace)
		if claim.Foreign && !within.Contains(claim.Addr) {
			return nil
		}
		return claim
	})
}

// ServiceRanges implements API.
func (c Client) ServiceRanges() kube.Informer[[]netip.Prefix] {
	return kube.Inform(c.Cluster.ServiceCIDRs(), func(object *networkingv1.ServiceCIDR) *[]netip.Prefix { return new(kube.Ranges(object)) })
}
