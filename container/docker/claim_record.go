package docker

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// The labels of a claim's record and anchor. A container that was started on the
// claim has those that do not describe the owner.
const (
	labelClaim       = driver.LabelPrefix + "claim" // its first container
	labelClaimVolume = labelClaim + ".volume."      // and a role
	labelClaimUID    = labelClaim + ".uid"
	labelClaimGID    = labelClaim + ".gid"
	labelClaimKeepID = labelClaim + ".keep-id"

	labelClaimMachine   = labelClaim + ".machine"
	labelClaimFolder    = labelClaim + ".folder"
	labelClaimWorkspace = labelClaim + ".workspace"
	labelClaimTemporary = labelClaim + ".temporary"
)

var (
	containerName       = regexp.MustCompile(`^` + namePrefix + `[0-9a-f-]{36}$`)
	roleName            = regexp.MustCompile(`^(` + driver.RoleWorkdir + `|` + driver.RoleHome + `|` + driver.RoleInner + `[0-9a-f]{8})$`)
	anonymousVolumeName = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// checkClaim stops a damaged state folder from naming someone else's container or volume.
func checkClaim(claim driver.Claim) error {
	if !containerName.MatchString(claim.Container) {
		return fmt.Errorf("the claim names %.80q, which is no container of warmpool's", claim.Container)
	}
	for role, name := range claim.Volumes {
		if !roleName.MatchString(role) || !anonymousVolumeName.MatchString(name) {
			return fmt.Errorf("the claim names %.80q as its %.20q, which is no volume of warmpool's", name, role)
		}
	}
	return nil
}

func claimLabels(claim driver.Claim) map[string]string {
	labels := map[string]string{
		labelClaim:    claim.Container,
		labelClaimUID: strconv.Itoa(claim.UID), labelClaimGID: strconv.Itoa(claim.GID), labelClaimKeepID: strconv.FormatBool(claim.KeepID),
	}
	for role, name := range claim.Volumes {
		labels[labelClaimVolume+role] = name
	}
	return labels
}

func ownerLabels(owner driver.Owner) map[string]string {
	return map[string]string{
		labelClaimMachine: owner.Machine, labelClaimFolder: owner.Folder,
		labelClaimWorkspace: owner.Workspace, labelClaimTemporary: strconv.FormatBool(owner.Temporary),
	}
}

func parseClaim(labels map[string]string) driver.Claimed {
	claim := driver.Claim{Container: labels[labelClaim], KeepID: labels[labelClaimKeepID] == "true"}
	claim.UID, _ = strconv.Atoi(labels[labelClaimUID])
	claim.GID, _ = strconv.Atoi(labels[labelClaimGID])
	for key, name := range labels {
		if role, ok := strings.CutPrefix(key, labelClaimVolume); ok {
			if claim.Volumes == nil {
				claim.Volumes = map[string]string{}
			}
			claim.Volumes[role] = name
		}
	}
	return driver.Claimed{Claim: claim, Owner: driver.Owner{
		Machine: labels[labelClaimMachine], Folder: labels[labelClaimFolder],
		Workspace: labels[labelClaimWorkspace], Temporary: labels[labelClaimTemporary] == "true",
	}}
}

// records returns the claims that match a filter on labels, by their names.
func (c *conn) records(ctx context.Context, label string) (map[string]driver.Claimed, error) {
	list, err := c.api.VolumeList(ctx, volume.ListOptions{Filters: filters.NewArgs(filters.Arg("label", label))})
	if err != nil {
		return nil, fmt.Errorf("list the claims: %w", c.explain(err))
	}
	records := map[string]driver.Claimed{}
	for _, found := range list.Volumes {
		if strings.HasPrefix(found.Name, claimPrefix) {
			records[found.Name] = parseClaim(found.Labels)
		}
	}
	return records, nil
}

// claimedNames returns the set of the claims' first containers and volumes.
func (c *conn) claimedNames(ctx context.Context) (map[string]bool, error) {
	records, err := c.records(ctx, labelClaim)
	names := map[string]bool{}
	for _, claim := range records {
		names[claim.Container] = true
		for _, name := range claim.Volumes {
			names[name] = true
		}
	}
	return names, err
}
