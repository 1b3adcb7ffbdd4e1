"""The two things that viser's controls cannot do, done in the page. scripts/viewers/browser.py checks them."""

from html import escape

SCRIPT = """
const box = () => document.querySelector('[role=slider]').closest('.mantine-Flex-root').querySelector('[inputmode]');

// During play the frame's number would change under the user's typing.
const pause = (event) => {
  const play = [...document.querySelectorAll('label')].find((label) => label.textContent === 'Play')?.control;
  if (play?.checked && event.target === box()) play.click();
};

// Our HTML cannot send to the server, so a click on the timeline is typed into that box, as React needs it done.
const seek = (event) => {
  const lanes = event.target.closest('#timeline .lanes');
  if (!lanes) return;
  const place = lanes.getBoundingClientRect();
  const frame = Math.floor((event.clientX - place.left) / place.width * lanes.dataset.frames);
  if (frame < 0) return;
  Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value').set.call(box(), frame);
  box().dispatchEvent(new Event('input', {bubbles: true}));
};

document.addEventListener('focusin', pause);
document.addEventListener('click', seek);
"""
LOADER = f'<img hidden src="data:," onerror="{escape(SCRIPT)}">'
"""A script element that is added as HTML does not run."""
