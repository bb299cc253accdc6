package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// earlierDefaultLife is what `join` asked for before it noted the life in the Secret.
const earlierDefaultLife = 24 * time.Hour

// findSecret returns the Secret that the chart's pods mount, or will. Its Object is nil if there is none yet.
func findSecret(ctx context.Context, t install.Target, named model.Key) (*install.HubSecret, error) {
	installed := cmp.Or(t.HubSecret, &install.HubSecret{})
	if installed.IsOwnAlone() {
		installed = &install.HubSecret{Key: model.Key{Namespace: installed.Key.Namespace}}
	}
	location, err := t.Locate(ctx)
	if err != nil {
		return nil, err
	}
	key := model.Key{
		Namespace: cmp.Or(named.Namespace, installed.Key.Namespace, location.Namespaces[0]),
		Name:      cmp.Or(named.Name, installed.Key.Name, DefaultSecret),
	}
	switch {
	case installed.Kind == credential.Federated:
		return nil, errors.New(
			"this cluster reaches its hub with a federated identity: first upgrade the chart with hub.secretName in place of hub.server",
		)
	case key == installed.Key:
		return installed, nil
	case installed.Key.Name != "":
		return nil, fmt.Errorf("this cluster keeps its credential in the Secret %s, not %s: leave out -n and --secret", installed.Key, key)
	}
	found := &install.HubSecret{Key: key}
	object, err := t.Cluster.CoreV1().Secrets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if kube.Gone(err) {
		return found, t.ReadOwn(ctx, found)
	}
	if err != nil {
		return nil, err
	}
	found.Object = object
	found.Credential, err = credential.FromSecret(object, "")
	if err != nil {
		return nil, fmt.Errorf("%w, so it may be someone else's: name another with --secret", err)
	}
	return found, t.ReadOwn(ctx, found)
}

// planCredential leaves a credential alone that is for this hub and this account, and is being renewed.
func (j *Join) planCredential(ctx context.Context, secret *install.HubSecret) ([]plan.Change, error) {
	wanted, err := j.wantedCredential(secret)
	if err != nil {
		return nil, err
	}
	if err := checkRenewable(ctx, j.Target, secret, wanted.Secret); err != nil {
		return nil, err
	}
	stored, object := secret.Credential, secret.Object
	if secret.Kind == credential.Invitation {
		stored.Kind = credential.Renewable
		object = secret.Own
	}
	claims := credential.ClaimsOf(stored.Token)
	tokenGood := j.account.UID != "" && claims.AccountUID == j.account.UID && claims.Remaining() > credential.Overdue
	if tokenGood && reflect.DeepEqual(wanted, stored) {
		return nil, nil
	}
	warnIfLoopback(j.Target, wanted.Way)
	return []plan.Change{{
		Action: actionOn(object),
		Object: fmt.Sprintf("Secret %s, with a token of %s for %s", wanted.Secret, j.account.Key, wanted.Server),
		Apply: func(ctx context.Context) (err error) {
			wanted.Token, err = credential.Mint(ctx, j.Hub, j.account.Key, wanted.Life.Duration)
			if err != nil {
				return err
			}
			if err := tryCredential(ctx, j.Target, wanted); err != nil {
				return err
			}
			warnIfShortened(j.Target, wanted.Token, wanted.Life.Duration)
			return wanted.Store(ctx, j.Cluster, object)
		},
	}}, nil
}

func actionOn(existing *corev1.Secret) string {
	if existing == nil {
		return "create"
	}
	return "update"
}

// wantedCredential has the Secret's present token.
func (j *Join) wantedCredential(secret *install.HubSecret) (credential.Credential, error) {
	way, err := j.podsWay(secret.Credential)
	wanted := credential.Credential{Context: secret.Context, Way: way, Namespace: j.Hub.Namespace, Token: secret.Token}
	wanted.Origin = credential.Origin{Secret: secret.Key, ClusterID: j.ID, OperatorServer: j.HubConfig.Host}
	wanted.Life.Duration = j.lifeFor(secret.Credential)
	if secret.Kind == credential.Invitation { // Git may own that Secret
		wanted.Secret = secret.OwnKey()
		wanted.From = cmp.Or(secret.From, secret.Digest())
	}
	return wanted, err
}

func (j *Join) lifeFor(stored credential.Credential) time.Duration {
	had := credential.ClaimsOf(stored.Token).Life()
	switch {
	case j.LifeGiven || stored.ClusterID == "":
		return j.Life
	case stored.Life.Duration != 0:
		return stored.Life.Duration
	case had >= account.ShortestLife && had != earlierDefaultLife:
		return min(had, account.LongestLife)
	}
	return j.Life
}

// checkRenewable keeps a long-lived token from being replaced in an install that would let the new one, in some Secret, expire.
func checkRenewable(ctx context.Context, t install.Target, mounted *install.HubSecret, renewed model.Key) error {
	if len(mounted.MountedBy) == 0 {
		return nil
	}
	update := authorizationv1.ResourceAttributes{Verb: "update", Resource: "secrets", Namespace: renewed.Namespace, Name: renewed.Name}
	for _, workload := range mounted.MountedBy {
		allowed, err := t.Allowed(ctx, workload.Account(), update)
		if allowed || err != nil {
			return err
		}
	}
	return fmt.Errorf("the install may not update the Secret %s, so nothing would renew a short-lived token: "+
		"upgrade the chart and the image first", renewed)
}
