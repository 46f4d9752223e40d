# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# A clone and a push, whose two sides talk over pipes.
set -eu

export GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000'
export GIT_AUTHOR_NAME=test GIT_COMMITTER_NAME=test EMAIL=test@example.invalid

git init --quiet --template= --initial-branch=main origin
git -C origin config core.compression 0
cp "$DATA" origin/data
git -C origin add data
git -C origin commit --quiet --message=first
git clone --quiet --template= --no-local origin clone

cd clone
echo more >>data
git commit --quiet --all --message=second
git push --quiet origin main:other
git -C ../origin log --format='%H %s' other
git archive HEAD | tar --extract --to-stdout | cksum
