% Solve an exported RPSA problem with the hinge loss, in Octave or MATLAB.
% It reads problem.mat and writes answer.mat, by accelerated projected gradient ascent on Eq. 11.
p = load('problem.mat');
assert(p.version == 1 && strcmp(p.loss, 'hinge'), 'this script solves only Eq. 8');
x = [];
for v = 1:p.n_views
  x = blkdiag(x, full(p.(sprintf('X%d', v))));
end
near = x(p.comparisons(:, 1), :) - x(p.comparisons(:, 2), :);
far = x(p.comparisons(:, 3), :) - x(p.comparisons(:, 4), :);
apart = x(p.pairs(:, 1), :) - x(p.pairs(:, 2), :);
B = p.gamma2 * apart' * (p.pair_weights(:) .* apart) + p.trace_penalty * eye(size(x, 2));
if isfield(p, 'prior')
  B = B - p.prior;
end

products = (far * far').^2 + (near * near').^2 - (far * near').^2 - (near * far').^2;  % <C_s, C_t>
step = 1 / norm(products);
u = zeros(size(p.targets));
y = u;
for k = 1:10000
  M = far' * (y .* far) - near' * (y .* near) - B;
  [vectors, values] = eig((M + M') / 2);
  A = vectors * max(values, 0) * vectors';  % Eq. 12
  margins = sum((far * A) .* far, 2) - sum((near * A) .* near, 2);
  previous = u;
  u = min(max(y + step * (p.targets - margins), 0), p.gamma1 * p.weights);
  y = u + (k - 1) / (k + 5) * (u - previous);
end
save('-v7', 'answer.mat', 'A', 'u');
