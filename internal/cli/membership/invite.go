package membership

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Invite is one run of `invite`, by the hub's administrator. Read comes first.
type Invite struct {
	Admission
	Users   *[]string // the member's federated identities, if the operator has given them
	Replace bool
}

// Read finds the hub's namespace, and what it has of the member.
func (i *Invite) Read(ctx context.Context) (err error) {
	if err := i.chooseNamespace(ctx); err != nil {
		return err
	}
	i.member, err = readMember(ctx, i.Hub, i.ID)
	if err != nil {
		return err
	}
	i.account = i.member.account
	i.account.ClusterUID = "" // it stays as it is, and is nothing for Git
	i.account.Users = ptr.Deref(i.Users, i.account.Users)
	return i.checkUsers(ctx)
}

// IsFederated reports whether the member needs no invitation.
func (i *Invite) IsFederated() bool { return len(i.account.Users) > 0 }

// checkUsers refuses an identity that is something else too, since the policy confines it in all of the hub.
func (i *Invite) checkUsers(ctx context.Context) error {
	if !i.IsFederated() {
		return nil
	}
	review, err := i.Hub.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	for _, user := range i.account.Users {
		if user == review.Status.UserInfo.Username {
			return fmt.Errorf(
				"--user %s is you, and would be confined to a member's objects: name the identity of the member's pods",
				model.Quote(user),
			)
		}
		if strings.HasPrefix(user, "system:") {
			i.Warn("%s may also be one of the hub's own accounts, which would then be confined: give the member's issuer a username prefix", user)
		}
		for _, other := range i.member.accounts {
			if other.ID != i.ID && slices.Contains(other.Users, user) {
				return fmt.Errorf("--user %s is the member %s: give each member's issuer a username prefix of its own", model.Quote(user), other.ID)
			}
		}
	}
	return nil
}

// Objects returns the hub's objects for the member, for Git.
func (i *Invite) Objects(ctx context.Context) ([]*unstructured.Unstructured, error) {
	all, err := i.account.Objects()
	if err != nil {
		return nil, err
	}
	stored := plan.Objects{Client: i.Hub}
	all = slices.DeleteFunc(all, func(object *unstructured.Unstructured) bool { return !i.wants(ctx, &stored, object) })
	namespace := plan.Namespace(i.Hub.Namespace)
	if stored.Exists(ctx, namespace) {
		return all, stored.Err
	}
	// It will hold the other members too, and must outlast this one's file.
	namespace.SetAnnotations(map[string]string{
		"argocd.argoproj.io/sync-options":   "Prune=false,Delete=false",
		"kustomize.toolkit.fluxcd.io/prune": "disabled",
	})
	return slices.Insert(all, 0, namespace), stored.Err
}

// Plan returns the changes on the hub, apart from the invitation's.
func (i *Invite) Plan(ctx context.Context) ([]plan.Change, error) {
	if !i.IsFederated() {
		i.account = i.account.Distinct(strings.ToLower(rand.Text()))
	}
	i.account.Leaving = slices.DeleteFunc(slices.Clone(i.member.account.Users), func(user string) bool {
		return slices.Contains(i.account.Users, user)
	})
	changes, err := i.planHub(ctx)
	if err != nil {
		return nil, err
	}
	if len(i.account.Leaving) > 0 {
		object := "the hub's policy, to stop confining " + strings.Join(i.account.Leaving, " and ") + " once that has no access"
		changes = append(changes, plan.Change{Action: "update", Object: object, Apply: i.releaseLeaving})
		i.account.Leaving = nil
	}
	if len(i.member.account.Users) > 0 && !i.IsFederated() {
		changes = append(changes, i.unannotate(marks.Users, "its federated identities"))
	}
	replacement, err := i.planReplacement()
	return append(changes, replacement...), err
}

func (i *Invite) releaseLeaving(ctx context.Context) error {
	changes, err := i.planHub(ctx)
	for _, change := range changes {
		if err == nil {
			err = change.Apply(ctx)
		}
	}
	return err
}

// planReplacement keeps the account, which Git may own, and the exports, which the new cluster replaces one by one.
func (i *Invite) planReplacement() (changes []plan.Change, err error) {
	lease := cmp.Or(i.member.state.Members[i.ID], &hub.MemberLease{})
	standing := i.member.state.StandingOf(i.ID)
	switch {
	case lease.ClusterUID == "" && i.member.account.ClusterUID == "":
		return nil, nil
	case !i.Replace:
		i.Warn(
			"%s is a member already, and whoever has this gets all its access: give it to that same cluster, or pass --replace for a rebuilt one",
			i.ID,
		)
		return nil, nil
	case lease.ClusterUID != "" && !standing.Silent && !standing.Elsewhere:
		return nil, fmt.Errorf("the cluster that has the ID %s is live: stop its controller, and wait until `members` shows it as silent", i.ID)
	}
	if i.member.account.ClusterUID != "" {
		changes = append(changes, i.unannotate(marks.ClusterUID, "the cluster that had the ID"))
	}
	if lease.ClusterUID != "" {
		changes = append(changes, plan.Change{
			Action: "update",
			Object: "the hub's Lease " + hub.MemberName(i.ID) + ", to forget the cluster that had the ID",
			Apply:  func(ctx context.Context) error { return lease.Disown(ctx, i.Hub) },
		})
	}
	return changes, nil
}

func (i *Invite) unannotate(key, what string) plan.Change {
	patch := kube.MetadataPatch{Annotations: map[string]*string{key: nil}}.Encode()
	return plan.Change{
		Action: "update",
		Object: fmt.Sprintf("the hub's ServiceAccount %s, to forget %s", i.account.Key, what),
		Apply: func(ctx context.Context) error {
			_, err := i.Hub.CoreV1().ServiceAccounts(i.Hub.Namespace).Patch(ctx, i.account.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		},
	}
}

// Credential returns all that the member needs, apart from a token.
func (i *Invite) Credential() (credential.Credential, error) {
	way, err := i.podsWay(credential.Credential{})
	warnIfLoopback(i.Target, way)
	return credential.Credential{Way: way, Namespace: i.Hub.Namespace, Origin: credential.Origin{
		Secret:         i.SecretKey,
		ClusterID:      i.ID,
		OperatorServer: i.HubConfig.Host,
		Kind:           credential.Invitation,
		Life:           metav1.Duration{Duration: i.Life},
	}}, err
}

// PlanToken returns the change that gives an invitation its token, and ends any earlier one.
func (i *Invite) PlanToken(invitation *credential.Credential) plan.Change {
	name := i.account.InvitationName()
	object := fmt.Sprintf(
		"the hub's Secret %s/%s, which ends any earlier invitation, and an invitation that is bound to it",
		i.Hub.Namespace,
		name,
	)
	return plan.Change{Action: "create", Object: object, Apply: func(ctx context.Context) error {
		secrets := i.Hub.CoreV1().Secrets(i.Hub.Namespace)
		if err := kube.IgnoreGone(secrets.Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
			return err
		}
		anchor := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{marks.Joined: i.ID}}}
		anchor, err := secrets.Create(ctx, anchor, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		// Only asking shows how long a token the hub will give. This one is thrown away.
		trial, err := credential.MintBound(ctx, i.Hub, i.account.Key, i.Life, anchor)
		if err != nil {
			return err
		}
		warnIfShortened(i.Target, trial, i.Life)
		invitation.Token, err = credential.MintBound(ctx, i.Hub, i.account.Key, credential.InvitationLife, anchor)
		if err != nil {
			return err
		}
		return tryCredential(ctx, i.Target, *invitation)
	}}
}
